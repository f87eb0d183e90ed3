# How a rule runs the script of its name in workflow/scripts/, and knows when that code has changed.

from reachset.study import workers
from reachset.study.fingerprints import fingerprint

SCRIPTS = Path(workflow.basedir, "workflow/scripts")

workers.prepare()


def code(script, *more):
    """A digest of all that the script imports, for a rule's params.

    As inputs the files would slow the scheduler, which keeps measuring those of every waiting job.
    """
    return fingerprint(str(SCRIPTS / f"{script}.py"), *more)


def run_script(given, name=None):
    """Like `script:`, but without importing the libraries again for every job."""
    job = workers.ScriptJob(*(given[field] for field in workers.ScriptJob._fields))
    # The download has no record: its files have checksums of their own.
    asked = job_of(given["rule"], job.wildcards) if job.params.get("code") else None
    sources = asked and RECORDS.sources(asked)
    if status := workers.run(str(SCRIPTS / f"{name or given['rule']}.py"), job):
        cause = f"was ended by signal {-status}" if status < 0 else "failed"
        raise WorkflowError(f"The job {cause}. Its log is {job.log[0]}.")
    if asked:
        RECORDS.write(asked, sources)
