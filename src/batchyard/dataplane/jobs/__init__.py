"""Operations on jobs, schedules and tasks.

`task_sync.sync_job` is the place to start: it brings one job in line with its config. The modules use the words that
`batchyard.plan.job` defines (entry, seed, version, mark, gate, span, trial), and these.

Of a job:

- open: It has not ended, so it still takes tasks.
- update: One run of `sync_job`. It may be killed at any point, and the next one carries on.
- mark: A key that batchyard keeps in the job's metadata. `job_marks` defines most of them. A task's mark is another
  thing, and is in its display name.
- owner: The mark that names the stack which made the job. In a submitted job, " (job submit)" follows that name.
- stamp: A random word that an update writes to the job first, and to Pulumi's state last. If the two differ, an update
  was interrupted.
- paused, held: batchyard has disabled the job for a while, and will enable it again.
- attempt: The job itself, or a further job that retries what has not succeeded in it. All attempts are the "whole" job.

Of a task:

- present: The job has it.
- stale: batchyard added it, and it is no longer as declared, so the update deletes it.
- refitted: It is stale only because it does not suit today's pool or the job's settings. Its own config is unchanged.
- watched: It is queued and about to be deleted, but must not be killed if Batch starts it first.
- owed: A user deleted it through batchyard before it had succeeded, so the next deploy adds it again.
- absent: Someone else had deleted it before an update emptied its entry, so it stays deleted.
- blocked: It waits for a task that has failed.
- wide: It takes more task slots than a node has.
- the hold task: A placeholder that never starts, and so keeps an `autoComplete` job open during an update.

Of an entry:

- wanting: The job lacks one of its tasks.
- emptied: An update has deleted tasks of it. Unlike those that a user has deleted, they must be added again.
- spent: A task of it that had run was deleted. Batch remembers that the id has succeeded, and would start its
  dependents too early. So those are added only after the entry has run again. Until then they are "held", which is not
  the same as a held job.
"""
