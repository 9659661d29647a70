"""`run` and `land`: starting the user's agents, and landing their work, while nobody watches.

A run (run.py) either drives one checkout's jobs (stack.py) or works through the tasks (board.py). Each task goes the
way that task.py describes. Its steps are recorded on the bus by claim.py, and done in git by worktree.py and
landing.py. Every agent, set-up, check and judge is started by launcher.py.
"""
