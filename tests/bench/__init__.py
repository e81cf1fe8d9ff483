"""The benchmark. docs/performance.md has its method and its figures.

The loops are C programs, in timers/. rigs.py sets the machines up, race.py makes timers take turns,
and targets.py holds what is to be met. Each of the other modules holds groups of measurements.
"""
