//! `agentsan doctor`.

use std::process::ExitCode;

use agentsan_scan::doctor;

use crate::exit::Failure;

pub fn run() -> Result<ExitCode, Failure> {
    // First, since it can work where the sandbox does not.
    let tier = crate::proxy::confinement::tier();
    crate::exit::print(&match &tier {
        Ok(tier) => {
            let gaps = tier
                .gaps()
                .iter()
                .map(|gap| format!("         not held: {gap}\n"))
                .collect::<String>();
            format!("ok       confinement: by {}\n{gaps}", tier.name())
        }
        Err(cause) => format!("missing  confinement (for --confine): {cause}\n"),
    })?;
    let built_in = doctor::try_sandbox()?;
    let mut report = format!(
        "ok       sandbox: namespaces, throwaway files and a loopback network, built in {} ms\n\
         ok       observer: ptrace and seccomp saw a file being written\n",
        built_in.as_millis()
    );
    for (name, path, purpose) in doctor::optional_programs() {
        report += &match path {
            Some(path) => format!("ok       {name}: {}\n", path.display()),
            None => format!("missing  {name} (optional): {purpose}\n"),
        };
    }
    crate::exit::print(&report)?;
    Ok(ExitCode::SUCCESS)
}
