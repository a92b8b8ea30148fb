//! Runs a saved finding again.

use std::path::Path;
use std::sync::atomic::AtomicBool;

use agentsan_evidence::scan::ScanReport;
use agentsan_evidence::{Finding, Grade, Input, Launch};
use agentsan_harness::driver::Driver;
use agentsan_harness::launch::Options;
use agentsan_harness::retest::Retester;
use agentsan_harness::{Error, Subject, audit, discovery, judge};
use agentsan_packages::{FirstStart, Installer, Vetted, in_image};
use agentsan_seedbank::Reproducer;
use agentsan_servers::Config;

/// Whether it comes before any call.
fn is_early(finding: &Finding) -> bool {
    finding.calls.is_empty()
        && [ScanReport::INSTALL, ScanReport::START_UP].contains(&&*finding.tool)
}

/// The server that a saved finding is about. For an artifact of cargo-fuzz, which is in a folder
/// named after its target, that is the server of this name; if there is none, it has no command.
pub fn subject_of(reproducer: &Reproducer, file: &Path, config: &Config) -> Subject {
    let unnamed = |launch| Subject { launch, limits: config.limits, ..Subject::default() };
    let of_target = || {
        let folder = std::path::absolute(file).ok()?.parent()?.to_owned();
        let name = folder.file_name()?.to_str()?;
        Subject::near(&folder, name).or_else(|_| Subject::named(config, name)).ok()
    };
    reproducer
        .server
        .clone()
        .map(unnamed)
        .or_else(of_target)
        .unwrap_or_else(|| unnamed(Launch::default()))
}

/// The findings that the reproducer's input gives now, of its rule and at least its grade.
/// For a bare input, as cargo-fuzz leaves it, every violation counts. That there is none is
/// an answer only if the honest form of the call succeeds, and otherwise an error.
pub fn replay(reproducer: &Reproducer, subject: &Subject) -> Result<Vec<Finding>, Error> {
    let installer = Installer { limits: subject.limits, stop: &AtomicBool::new(false), out: None };
    let mut subject = subject.clone();
    // A reproducer may be a stranger's, and must not choose a folder of the host as its root.
    subject.launch.image = None;
    let mut subject = in_image(&subject, &installer)?.unwrap_or(subject);
    let early = reproducer.finding.as_ref().filter(|finding| is_early(finding));
    let mut vetted = match Vetted::stored(&mut subject, &installer)? {
        Some(vetted) => vetted,
        None if early.is_some() => {
            let started = FirstStart::end_all(vec![FirstStart::of_command(&subject)], &installer)?;
            let error = started.failure;
            Vetted { subject, start_up: started.seen, error, ..Vetted::default() }
        }
        None => Vetted { subject, ..Vetted::default() },
    };
    let error = vetted.error.take();
    let Some(saved) = early else {
        return error.map_or_else(|| replay_calls(reproducer, &vetted.subject), Err);
    };
    let again: Vec<_> = vetted.findings().filter(|it| it.id == saved.id).cloned().collect();
    error.filter(|_| again.is_empty()).map_or(Ok(again), Err)
}

fn replay_calls(reproducer: &Reproducer, subject: &Subject) -> Result<Vec<Finding>, Error> {
    if let Some(saved) = reproducer.finding.as_ref().filter(|it| audit::gives(it)) {
        let mut again = audit::audit(subject, &[], std::slice::from_ref(saved))?;
        again.findings.retain(|it| it.id == saved.id);
        return match again.is_blind && again.findings.is_empty() {
            true => Err(Error::NotRetested("no tool ran over HTTP".into())),
            false => Ok(again.findings),
        };
    }
    let mut driver = discovery::connect(subject, Options::AS_SHIPPED)?;
    let input = driver.read(reproducer.input.to_string())?;
    let finding = reproducer.finding.as_ref();
    let shown = |driver: &mut Driver, input: &Input| -> Result<Vec<Finding>, Error> {
        let mut findings = judge::examine(driver, input)?;
        findings.retain(|it| match finding {
            Some(saved) => it.rule == saved.rule && it.grade >= saved.grade,
            None => it.grade == Grade::Violation,
        });
        Ok(findings)
    };
    let mut findings = shown(&mut driver, &input)?;
    if findings.is_empty() {
        let mut retester = Retester { driver: &mut driver, subject, finding, fuzzer: &mut None };
        let honest = retester.honest_form(&input)?.map_err(|it| Error::NotRetested(it.reason()))?;
        for input in honest.with_probe_of(&input) {
            if findings.is_empty() {
                findings = shown(&mut driver, &input)?;
            }
        }
    }
    Ok(findings)
}
