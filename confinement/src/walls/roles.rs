//! The arguments that start this program as the helper that builds the walls.

pub const CONFINE: &str = "--internal-confine";
pub const LANDLOCK: &str = "--internal-landlock";
pub const TRY: &str = "--internal-try-confinement";
