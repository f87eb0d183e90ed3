# From the findings to tables, figures and the report.

from reachset.study.presentation import outputs

PRESENTATION = dict(findings=FINDINGS, actions=[entry.actions for entry in STUDY.chosen.values()])


rule tables:
    input:
        **PRESENTATION,
    output:
        report(
            [f"{RESULTS}/tables/{name}" for name in outputs.table_files(STUDY)], category="Tables"
        ),
    log:
        f"{LOGS}/tables.log",
    params:
        study=STUDY.model_dump(),
        code=code("tables"),
    run:
        run_script(locals())


rule figures:
    input:
        findings=FINDINGS,
    output:
        report(
            [f"{RESULTS}/figures/{name}" for name in outputs.figure_files(STUDY)],
            category="Figures",
        ),
    log:
        f"{LOGS}/figures.log",
    params:
        study=STUDY.model_dump(),
        code=code("figures"),
    run:
        run_script(locals())


rule report:
    input:
        **PRESENTATION,
        figures=rules.figures.output,
        sources=[
            *dict.fromkeys(map(str, RAW.values())),
            *STUDY.action_files,
            *([REPAIRED_FLAGS] if PUBLISHED_HELOC else []),
            *(path for file in STUDY.model_files for path in files_of(file)),
            *STUDY.model_inputs,
        ],
    output:
        report(f"{RESULTS}/report.html", category="Results"),
    log:
        f"{LOGS}/report.log",
    params:
        study=STUDY.model_dump(),
        made_with=records.code_behind(STUDY, Path(workflow.basedir)),
        code=code("report"),
    run:
        run_script(locals())


onsuccess:
    headline = Path(RESULTS, "tables/headline.md")
    if not workflow.touch and any(job.rule.name == "tables" for job in workflow.dag.jobs):
        print(f"\n{headline.read_text(encoding='utf-8')}")
        print(f"Report: {RESULTS}/report.html\nTables: {RESULTS}/tables/\n", flush=True)
