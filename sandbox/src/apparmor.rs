//! Keeps the right to make user namespaces from the programs that agentsan starts.
//!
//! Where AppArmor restricts them, our profile grants it, and every child inherits a profile. The
//! helpers that need it are this program started again, and so get the profile anew.

use std::fs;

const LABEL: &str = "/proc/self/attr/apparmor/current";
/// As `packaging/apparmor.profile` names it. An administrator's own profile is not ours to leave.
const OURS: &str = "agentsan (unconfined)";

/// Call it before any thread is started.
pub fn leave_profile() {
    if fs::read_to_string(LABEL).is_ok_and(|label| label.trim_end() == OURS)
        && let Err(cause) = fs::write(LABEL, "changeprofile unconfined")
    {
        eprintln!("warning: the programs that agentsan starts keep its AppArmor profile: {cause}");
    }
}
