"""Prints a kernel as MLIR, turning its variables into SSA values."""

from itertools import count
from typing import NamedTuple

from . import kernel as k

LDS = "#gpu.address_space<workgroup>"
GLOBAL = "#gpu.address_space<global>"
SOURCE_WORDS = 8192
MEMREFS = {
    "src": f"memref<?x{SOURCE_WORDS}xf32, {GLOBAL}>",
    "out": f"memref<?xf32, {GLOBAL}>",
    "flags": f"memref<?xi32, {GLOBAL}>",
}
FIELDS = f"memref<?xi8, {GLOBAL}>"
STACK = "memref<512xi8>"
POINTER = "!llvm.ptr"
BARRIERS = {
    "gpu": "gpu.barrier",
    "lds": "amdgpu.lds_barrier",
    "memfence-lds": f"gpu.barrier memfence [{LDS}]",
    "memfence-global": f"gpu.barrier memfence [{GLOBAL}]",
    "memfence-none": "gpu.barrier memfence []",
    "bare": "rocdl.s.barrier",
    "signal": "rocdl.s.barrier.signal id = -1",
    "wait": "rocdl.s.barrier.wait id = -1",
}


class Value(NamedTuple):
    name: str
    type: str


class Printed(NamedTuple):
    text: str
    lines: dict  # the line of each Transfer, Read and Store
    anchors: (
        dict  # by line: the statement that takes effect there, or the owner and field of the block that ends
    )


class Line(NamedTuple):
    text: str
    access: object = None
    anchor: object = None


def integer(bits):
    return "index" if bits == 64 else f"i{bits}"


def floats(width):
    return "f32" if width == 1 else f"vector<{width}xf32>"


def ring_type(ring):
    return f"memref<{ring.slots}x{ring.words}xf32, {LDS}>"


def names(values):
    return ", ".join(value.name for value in values)


def types(values):
    return ", ".join(value.type for value in values)


def typed(values):
    return f" {names(values)} : {types(values)}" if values else ""


def signature(values):
    return ", ".join(f"{value.name}: {value.type}" for value in values)


def wait_text(wait, chip):
    n = wait.count
    match wait.counter, wait.raw:
        case "mark", _:
            return f"rocdl.wait.asyncmark {n}"
        case ("async", _) | ("tensor", True):
            return f"rocdl.s.wait.{wait.counter}cnt {n}"
        case counter, False:
            return f"amdgpu.memory_counter_wait {'load' if counter == 'vm' else counter}({n})"
        case counter, True if chip == "gfx1250":
            return f"rocdl.s.wait.{'load' if counter == 'vm' else counter}cnt {n}"
        case "vm", True:
            return f"rocdl.s.waitcnt {0x0F70 | n & 15 | n >> 4 << 14}"
    return f"rocdl.s.waitcnt {0xC07F | n << 8}"


class Body:
    """The lines of one function."""

    def __init__(self, kernel, printed_functions):
        self.kernel = kernel
        self.printed_functions = printed_functions
        self.scope = {}
        self.constants = {}
        self.lines = []
        self.depth = 3
        self.numbers = count()

    def emit(self, text, statement=None, anchor=None):
        self.lines.append(Line("  " * self.depth + text, statement, anchor))

    def fresh(self, type, hint="v"):
        return Value(f"%{hint}_{next(self.numbers)}", type)

    def define(self, text, type, hint="v", statement=None):
        value = self.fresh(type, hint)
        self.emit(f"{value.name} = {text}", statement)
        return value

    def constant(self, literal, type):
        if (literal, type) not in self.constants:
            name = f"%c{literal}" if type == "index" else self.fresh(type, "cst").name
            self.constants[literal, type] = Value(name, type)
        return self.constants[literal, type]

    def finish(self, header):
        constants = [
            Line(f"      {value.name} = arith.constant {literal} : {type}")
            for (literal, type), value in self.constants.items()
        ]
        return [Line(f"    {header} {{"), *constants, *self.lines, Line("    }")]

    def value(self, expr, type="index", hint="v"):
        match expr:
            case int():
                return self.constant(expr, type)
            case k.Var(name):
                return self.scope[name]
            case k.Builtin(name):
                return self.define(
                    "gpu.lane_id" if name == "lane" else f"gpu.thread_id {name}", "index", hint
                )
            case k.Op(name, left, right, bits):
                a = self.value(left, integer(bits))
                b = self.value(right, a.type)
                if name in k.COMPARISONS:
                    return self.define(f"arith.cmpi {name}, {a.name}, {b.name} : {a.type}", "i1", hint)
                return self.define(f"arith.{name} {a.name}, {b.name} : {a.type}", a.type, hint)
            case k.Select(condition, then, otherwise):
                operands = [self.value(e) for e in (condition, then, otherwise)]
                type = operands[1].type
                if type == POINTER:
                    return self.define(f"llvm.select {names(operands)} : i1, {type}", type, hint)
                return self.define(f"arith.select {names(operands)} : {type}", type, hint)
            case k.Narrow(value, bits):
                text = f"arith.index_cast {self.value(value).name} : index to i{bits}"
                return self.define(text, f"i{bits}", hint)
            case k.Widen(value, bits):
                text = f"arith.index_castui {self.value(value).name} : i{bits} to index"
                return self.define(text, "index", hint)
            case k.Cast(name, value, bits, to):
                text = f"arith.{name} {self.value(value).name} : {integer(bits)} to {integer(to)}"
                return self.define(text, integer(to), hint)
            case k.Argument(name):
                return Value(f"%{name}", integer(dict(self.kernel.arguments)[name]))
            case k.Generic(ring):
                return self.generic_pointer(ring)
            case k.Advance(pointer, words):
                operands = self.value(pointer), self.value(k.Narrow(words, 32))
                text = f"llvm.getelementptr {operands[0].name}[{operands[1].name}] : ({types(operands)})"
                return self.define(f"{text} -> {POINTER}, f32", POINTER, hint)
            case k.Row(ring, slot):
                whole = self.scope[ring.name]
                type = f"memref<{ring.words}xf32, strided<[1], offset: ?>, {LDS}>"
                window = f"[{self.value(slot).name}, 0] [1, {ring.words}] [1, 1]"
                return self.define(
                    f"memref.subview {whole.name}{window} : {whole.type} to {type}", type, hint
                )
        raise TypeError(expr)

    def generic_pointer(self, ring):
        memref, bits, space = (self.scope[ring.name], "i32", 3) if ring else (self.scope["out"], "i64", 1)
        start = self.define(f"memref.extract_aligned_pointer_as_index{typed([memref])} -> index", "index")
        number = self.define(f"arith.index_cast{typed([start])} to {bits}", bits)
        pointer = self.define(f"llvm.inttoptr{typed([number])} to {POINTER}<{space}>", f"{POINTER}<{space}>")
        return self.define(f"llvm.addrspacecast{typed([pointer])} to {POINTER}", POINTER)

    def field(self, access):
        whole = self.scope["stack" if access.private else "fields"]
        start = self.element(whole, access.offset)
        if access.bits == 8:
            return start
        type = f"memref<1xi{access.bits}{'' if access.private else ', ' + GLOBAL}>"
        return self.element(self.define(f"memref.view {start.name}[] : {whole.type} to {type}", type), 0)

    def signal(self, signal):
        flag = self.define(f"llvm.mlir.addressof @signal : {POINTER}<3>", f"{POINTER}<3>")
        order = {"clear": "monotonic", "set": "release"}.get(signal.action, "acquire")
        atomic = f'{flag.name} atomic syncscope("workgroup") {order} <alignment = 4>'
        if order != "acquire":
            value = self.constant(int(signal.action == "set"), "i32")
            self.emit(f"llvm.store {value.name}, {atomic} : i32, {flag.type}")
            return
        load = f"llvm.load {atomic} : {flag.type} -> i32"
        if signal.action == "peek":
            self.scope[signal.name] = self.define(load, "i32", signal.name)
            return
        self.emit("scf.while : () -> () {")
        self.depth += 1
        seen, zero = self.define(load, "i32"), self.constant(0, "i32")
        self.emit(
            f"scf.condition({self.define(f'arith.cmpi eq, {seen.name}, {zero.name} : i32', 'i1').name})"
        )
        self.depth -= 1
        for line in ("} do {", "  scf.yield", "}"):
            self.emit(line)

    def element(self, memref, *indices):
        return Value(f"{memref.name}[{names([self.value(index) for index in indices])}]", memref.type)

    def place(self, access):
        if isinstance(access.view, k.Row):
            return self.element(self.scope[access.view.ring.name], access.view.slot, access.index)
        return self.element(self.value(access.view), access.index)

    def accumulate(self, value):
        text = f"arith.addf {self.scope['acc'].name}, {value.name} : f32"
        self.scope["acc"] = self.define(text, "f32", "acc")

    def assigned(self, *blocks):
        """The variables in scope that the blocks may change."""
        changed = {}
        for statement in k.statements(sum(blocks, ())):
            match statement:
                case k.Let(name) | k.LoadFlag(name) | k.LoadField(name) | k.Read(into=str(name)):
                    changed[name] = None
                case k.Read() | k.Use() | k.Atomic(kind="addf") | k.GlobalAccess(store=False):
                    changed["acc"] = None
                case k.Call(function):
                    changed.update(dict.fromkeys(self.assigned(self.function(function).body)))
        return [name for name in changed if name in self.scope]

    def function(self, name):
        return next(function for function in self.kernel.functions if function.name == name)

    def copies(self, variables):
        return {name: self.fresh(self.scope[name].type, name) for name in variables}

    def results(self, variables):
        """New values for the variables, and the text that defines them."""
        results = self.copies(variables)
        return results, f"{names(results.values())} = " if results else ""

    def region(self, owner, field, arguments, carried):
        outer, self.scope = self.scope, self.scope | arguments
        self.depth += 1
        self.block(getattr(owner, field))
        self.emit(f"scf.yield{typed([self.scope[name] for name in carried])}", anchor=(owner, field))
        self.depth -= 1
        self.scope = outer

    def block(self, block):
        for statement in block:
            start = len(self.lines)
            self.statement(statement)
            if own := range(start, len(self.lines)):
                heads = (n for n in own if self.lines[n].access or self.lines[n].text.endswith("{"))
                main = next(heads, own[-1])
                self.lines[main] = self.lines[main]._replace(anchor=statement)

    def statement(self, statement):
        match statement:
            case k.Let(name, value):
                self.scope[name] = self.value(value, hint=name)
            case k.LoadFlag(name, index):
                place = self.element(self.scope["flags"], index)
                loaded = self.define(f"memref.load {place.name} : {place.type}", "i32")
                self.scope[name] = self.define(
                    f"arith.index_cast {loaded.name} : i32 to index", "index", name
                )
            case k.Transfer():
                self.transfer(statement)
            case k.Read():
                self.read(statement)
            case k.Store():
                self.store(statement)
            case k.Use(name):
                self.accumulate(self.scope[name])
            case k.Assume(condition):
                self.emit(f"llvm.intr.assume {self.value(condition).name} : i1")
            case k.LoadField(name, _, bits):
                self.scope[name] = self.define(
                    f"memref.load{typed([self.field(statement)])}", f"i{bits}", name
                )
            case k.StoreField(value):
                self.emit(f"memref.store {self.value(value).name},{typed([self.field(statement)])}")
            case k.Signal():
                self.signal(statement)
            case k.Atomic(kind):
                one, place = self.constant("1.0", "f32"), self.place(statement)
                text = f"memref.atomic_rmw {kind} {one.name}, {place.name} : (f32, {place.type}) -> f32"
                old = self.define(text, "f32", statement=statement)
                if kind == "addf":
                    self.accumulate(old)
            case k.Pin():
                self.emit("rocdl.sched.barrier none")
            case k.GlobalAccess(store, index, source):
                row = (self.scope["src"], 0) if source else (self.scope["out"],)
                place = self.element(*row, index or k.Builtin("x"))
                if store:
                    self.emit(f"memref.store {self.scope['acc'].name}, {place.name} : {place.type}")
                else:
                    self.accumulate(self.define(f"memref.load {place.name} : {place.type}", "f32"))
            case k.Mark():
                self.emit("rocdl.asyncmark")
            case k.Wait():
                self.emit(wait_text(statement, self.kernel.chip))
            case k.Fence(order):
                self.emit(f'llvm.fence syncscope("workgroup") {order}')
            case k.Barrier("split", body):
                self.emit(BARRIERS["signal"])
                self.block(body)
                self.emit(BARRIERS["wait"])
            case k.Barrier(kind):
                self.emit(BARRIERS[kind])
            case k.Idle():
                self.emit("rocdl.s.setprio 0")
            case k.If():
                self.branch(statement)
            case k.For():
                self.for_loop(statement)
            case k.While():
                self.while_loop(statement)
            case k.Call():
                self.call(statement)
            case _:
                raise TypeError(statement)

    def transfer(self, transfer):
        source = self.element(self.scope["src"], transfer.row, transfer.column)
        operands = [source, self.place(transfer)]
        if transfer.kind.startswith("tensor"):
            base_type, type = "!amdgpu.tdm_base<f32>", "!amdgpu.tdm_descriptor"
            base = self.define(f"amdgpu.make_dma_base{typed(operands)} -> {base_type}", base_type)
            tile = f"[2, {transfer.width // 2}]"
            shape = f"globalSize {tile} globalStride [{SOURCE_WORDS}, 1] sharedSize {tile}"
            text = f"amdgpu.make_dma_descriptor {base.name} {shape} : {base_type} -> {type}"
            op = "tensor_load_to_lds" if transfer.kind == "tensor" else "tensor_store_from_lds"
            self.emit(f"amdgpu.{op}{typed([self.define(text, type)])}", transfer)
            return
        op = {"sync": "gather_to_lds", "async": "gather_to_lds async", "lanes": "global_load_async_to_lds"}
        mask = f", {self.value(transfer.mask).name}" if transfer.mask else ""
        text = f"{names(operands)}{mask} : {floats(transfer.width)}, {types(operands)}"
        self.emit(f"amdgpu.{op[transfer.kind]} {text}", transfer)

    def read(self, read):
        type = floats(read.width)
        if isinstance(read.view, k.Advance):
            pointer = self.value(k.Advance(read.view, read.index))
            value = self.define(f"llvm.load{typed([pointer])} -> {type}", type, statement=read)
        elif read.width == 1:
            value = self.define(f"memref.load{typed([self.place(read)])}", type, statement=read)
        else:
            value = self.define(f"vector.load{typed([self.place(read)])}, {type}", type, statement=read)
        if read.width > 1:
            value = self.define(f"vector.extract {value.name}[0] : f32 from {type}", "f32")
        if read.keep:
            operands = self.value(read.keep), value, self.constant("0.0", "f32")
            value = self.define(f"arith.select {names(operands)} : f32", "f32")
        if read.into:
            self.scope[read.into] = value
        elif not read.is_dropped:
            self.accumulate(value)

    def store(self, store):
        place, type = self.place(store), floats(store.width)
        if store.width == 1:
            value = self.scope[store.value] if store.value else self.constant("0.0", type)
            self.emit(f"memref.store {value.name}, {place.name} : {place.type}", store)
        else:
            value = self.constant("dense<0.0>", type)
            self.emit(f"vector.store {value.name}, {place.name} : {place.type}, {type}", store)

    def branch(self, branch):
        carried = self.assigned(branch.body, branch.otherwise)
        condition = self.value(branch.condition)
        results, prefix = self.results(carried)
        arrow = f" -> ({types(results.values())})" if results else ""
        self.emit(f"{prefix}scf.if {condition.name}{arrow} {{")
        self.region(branch, "body", {}, carried)
        if branch.otherwise or carried:
            self.emit("} else {")
            self.region(branch, "otherwise", {}, carried)
        self.emit("}")
        self.scope |= results

    def bindings(self, arguments):
        return ", ".join(f"{value.name} = {self.scope[name].name}" for name, value in arguments.items())

    def for_loop(self, loop):
        carried = self.assigned(loop.body)
        start, stop, step = (self.value(bound).name for bound in (loop.start, loop.stop, loop.step))
        counter, arguments = self.fresh("index", loop.name), self.copies(carried)
        results, prefix = self.results(carried)
        state = f" iter_args({self.bindings(arguments)}) -> ({types(results.values())})" if carried else ""
        self.emit(f"{prefix}scf.for {counter.name} = {start} to {stop} step {step}{state} {{")
        self.region(loop, "body", arguments | {loop.name: counter}, carried)
        self.emit("}")
        self.scope |= results

    def while_loop(self, loop):
        carried = self.assigned(loop.body)
        before, after = self.copies(carried), self.copies(carried)
        results, prefix = self.results(carried)
        state = types(results.values())
        self.emit(f"{prefix}scf.while ({self.bindings(before)}) : ({state}) -> ({state}) {{")
        self.scope |= before
        self.depth += 1
        self.emit(f"scf.condition({self.value(loop.condition).name}){typed(before.values())}")
        self.depth -= 1
        self.emit("} do {")
        self.emit(f"^bb0({signature(after.values())}):")
        self.region(loop, "body", after, carried)
        self.emit("}")
        self.scope |= results

    def call(self, call):
        function = self.function(call.function)
        mentioned = [leaf for leaf in k.walk(function.body) if isinstance(leaf, str)]
        passed = {name: self.scope[name] for name in (*MEMREFS, "acc", *mentioned) if name in self.scope}
        passed |= {name: self.value(e) for name, e in zip(function.parameters, call.arguments, strict=True)}
        carried = self.assigned(function.body)
        results, prefix = self.results(carried)
        returns = f"-> ({types(results.values())})"
        self.emit(
            f"{prefix}func.call @{function.name}({names(passed.values())})"
            f" : ({types(passed.values())}) {returns}"
        )
        self.scope |= results
        if function.name not in self.printed_functions:
            callee = Body(self.kernel, self.printed_functions)
            callee.scope = {name: callee.fresh(value.type, name) for name, value in passed.items()}
            header = f"func.func private @{function.name}({signature(callee.scope.values())}) {returns}"
            callee.block(function.body)
            returned = typed([callee.scope[name] for name in carried])
            callee.emit(f"func.return{returned}", anchor=(function, "body"))
            self.printed_functions[function.name] = callee.finish(header)

    def entry(self):
        kernel = self.kernel
        self.scope = {name: Value(f"%{name}", type) for name, type in MEMREFS.items()}
        self.scope |= {"fields": Value("%fields", FIELDS)}
        if any(access.private for access in k.every(kernel, k.LoadField | k.StoreField)):
            self.scope["stack"] = self.define(f"memref.alloca() : {STACK}", STACK, "stack")
        for name, bits in kernel.arguments:
            cast = f"arith.index_cast %{name} : i{bits} to index"
            self.scope[name] = Value(f"%{name}", "index") if bits == 64 else self.define(cast, "index", name)
        allocations = {}
        for ring in kernel.rings:
            self.scope[ring.name] = view = Value(f"%{ring.name}", ring_type(ring))
            if ring.pool:
                pool = Value(f"%{ring.pool}", f"memref<{4 * kernel.allocations[ring.pool]}xi8, {LDS}>")
                start = self.element(pool, 4 * ring.offset)
                self.emit(f"{view.name} = memref.view {start.name}[] : {pool.type} to {view.type}")
            allocations[ring.allocation] = pool if ring.pool else view
        self.scope |= dict.fromkeys(("acc", *kernel.held), self.constant("0.0", "f32"))
        self.block(kernel.body)
        for statement in kernel.epilogue:
            self.statement(statement)
        self.emit("gpu.return", anchor=(kernel, "body"))
        return self.finish(
            f"gpu.func @kernel({signature(parameters(kernel))}) workgroup({signature(allocations.values())})"
            f" kernel{size_attribute(kernel)}"
        )


def parameters(kernel):
    memrefs = MEMREFS | ({"fields": FIELDS} if k.every(kernel, k.LoadField | k.StoreField) else {})
    integers = {name: integer(bits) for name, bits in kernel.arguments}
    return [Value(f"%{name}", type) for name, type in (memrefs | integers).items()]


def size_attribute(kernel):
    if kernel.is_bounded:
        return f' attributes {{rocdl.flat_work_group_size = "1,{kernel.threads}"}}'
    size = ", ".join(map(str, kernel.block))
    return "" if kernel.launches else f" attributes {{known_block_size = array<i32: {size}>}}"


def host(kernel):
    """The function that launches the kernel."""
    arguments = ", ".join(f"{value.name} : {value.type}" for value in parameters(kernel))
    yield f"  func.func @host({signature(parameters(kernel))}) {{"
    for number in sorted({1, *kernel.launches}):
        yield f"    %c{number} = arith.constant {number} : index"
    for threads in kernel.launches:
        shape = f"blocks in (%c1, %c1, %c1) threads in (%c{threads}, %c1, %c1)"
        yield f"    gpu.launch_func @kernels::@kernel {shape} args({arguments})"
    yield from ("    return", "  }")


def print_kernel(kernel):
    functions = {}
    entry = Body(kernel, functions).entry()
    flag = "    llvm.mlir.global internal @signal() {addr_space = 3 : i32} : i32"
    lines = [
        Line("module attributes {gpu.container_module} {" if kernel.launches else "module {"),
        Line(f'  gpu.module @kernels [#rocdl.target<chip = "{kernel.chip}">] {{'),
        *[Line(flag)] * bool(k.every(kernel, k.Signal)),
        *(line for function in functions.values() for line in function),
        *entry,
        Line("  }"),
        *map(Line, host(kernel) if kernel.launches else ()),
        Line("}"),
    ]
    accesses = [(line.access, number) for number, line in enumerate(lines, 1) if line.access]
    if len(dict(accesses)) != len(accesses):
        raise ValueError("one access node stands in two places")
    anchors = {number: line.anchor for number, line in enumerate(lines, 1) if line.anchor}
    return Printed("".join(f"{line.text}\n" for line in lines), dict(accesses), anchors)
