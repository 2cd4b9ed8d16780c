"""The commands that draw an answer from many trials, and the checks on those answers.

- `pipeline` plans a request, runs its jobs and stores the results.
- `search` is the bisection algorithm. `search.next_version` chooses the next version to test.
- `bisect` runs that algorithm on real environments and writes its report.
- `upgrade` compares each workload before and after a change.
- `bounds` finds the releases of each dependency of a project on which its workload passes.
- `verdict_checks` checks every verdict against the recorded trials before it is reported.
- `newest` finds the newest tested stack that passes every workload.
- `preflight` predicts whether a stack can work on another machine.
- `capture` describes an existing environment as a stack file, and reads such files.
- `starter` reads a project, to write its first definition.
- `fetch` downloads what a later command needs to run offline.
"""
