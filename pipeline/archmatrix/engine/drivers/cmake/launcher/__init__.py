"""The program put before every compile.

It avoids json, re and subprocess, which together would triple its start-up time.
"""
