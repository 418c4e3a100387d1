"""Reads the text of AMDGCN assembly into plain data, and gives no meaning to any instruction.

`reader.read` reads a file and `reader.read_inline` an inline-assembly string. `program` and `values`
describe the result. `detect` answers quick questions without loading any of these.
"""
