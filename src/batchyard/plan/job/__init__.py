"""The request bodies of jobs, schedules and tasks.

The modules here and in `batchyard.dataplane.jobs` share these words:

- entry: One key under a job's `tasks` in the config. It stands for one task, or for all the tasks of its sweep.
- member: One task of an entry, given as its id and its sweep's values.
- seed: A hash of an entry's config without its sweep, and of the versions of the tasks that it waits for.
- version: A hash of a task's seed, id and values. A task runs again when its version changes.
- mark: The entry's key and the task's version, which batchyard writes into the display name of each task that it adds.
  A job's marks are another thing: they are keys in its metadata.
- gate: A task of batchyard's own that does nothing and waits for many others, so that a dependent need name only it.
- span: A run of one entry's tasks, written `ENTRY:FIRST:LAST` to fit in a job's metadata. `task_spans` has the format.
  In `dependsOn` and in exit conditions, a span is simply a range of numbers.
- trial: Throwaway tasks that show whether a real one would work.
- host: What a task's body takes from its pool, such as the operating system and the options for containers.
- place: A container's URL or an identity's id, which only a deployed stack knows. Until then a `Late` stands in for it.
- bundle: Local files that go to the nodes as one archive: an input folder, or a job's Python requirements.
"""
