"""The input languages. Only a front end reads its text."""
