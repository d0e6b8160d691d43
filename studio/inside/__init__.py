"""What runs inside users' processes, in the project's own interpreter, where it is imported as `eval_studio.inside`.

It uses the standard library alone, and relative imports. The hook needs Python 3.8, and a host 3.10.
"""
