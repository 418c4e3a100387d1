"""The front end for AMDGCN assembly."""
