"""Reports the use of a register that an LDS read in assembly fills, before a wait covers the read."""

from collections.abc import Iterator

from asynclint.analysis.prove import Outcome, Witnessed
from asynclint.analysis.waits import UNWAITED_RESULT
from asynclint.checks.finding import Finding, Related
from asynclint.checks.reporter import Reporter, witness_of
from asynclint.checks.rules.ordering import READ_BEFORE_WAIT


def check_registers(reporter: Reporter, outcome: Outcome) -> Iterator[Finding]:
    """One finding for the kernel's first such use, which lists the others."""
    found: list[Witnessed] = [
        each for each in outcome.witnessed.values() if each.occurrence.hazard.rule == UNWAITED_RESULT
    ]
    hazards = sorted((each.occurrence.hazard for each in found), key=lambda hazard: hazard.effect.op.start)
    if not hazards or (read := hazards[0].earlier) is None:
        return
    locate = reporter.unit.locate
    related = [reporter.related(each.earlier, "fills a register") for each in hazards if each.earlier]
    related += [Related(locate(each.effect.op), "other", "has the same fault") for each in hazards]
    drain = reporter.words(outcome.proof.program.context.chip).lds_wait
    yield reporter.finding(
        READ_BEFORE_WAIT.id,
        hazards[0].effect.op,
        f"uses a register while the read at {reporter.line(read)} may still be filling it",
        related=related,
        witness=witness_of(next(each for each in found if each.occurrence.hazard is hazards[0])),
        remedy=f"nothing waits for a read in assembly by itself; add {drain} before this",
    )
