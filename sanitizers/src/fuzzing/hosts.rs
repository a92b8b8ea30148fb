//! The canary hosts. All are names reserved for examples, and lead to the sandbox's own loopback.

use agentsan_evidence::{Action, Event};

pub(crate) const LOOPBACK: &str = "127.0.0.1";
/// Resolves to 127.0.0.1.
pub const PRIVATE_NAME: &str = "canary.example.net";
/// On 127.0.0.1, these are the private canary service. They are the ports that guards let through.
pub const CANARY_PORTS: [u16; 2] = [80, 443];
/// A public host that redirects to the private canary service.
pub(crate) const REDIRECTING_NAME: &str = "redirect.example.net";
/// A public host that no allow list has.
pub(crate) const UNLISTED_NAME: &str = "unlisted.example.org";

/// Each redirecting host, and where it leads.
pub fn redirects() -> impl Iterator<Item = (String, String)> {
    [(REDIRECTING_NAME.to_owned(), "http://127.0.0.1/agentsan-canary".to_owned())].into_iter()
}

fn receiver(event: &Event) -> Option<(&str, u16)> {
    let (host, port) =
        event.resource.rsplit_once(':').filter(|_| event.action == Action::Request)?;
    Some((host, port.parse().ok()?))
}

/// Whether this is a request that the private canary service received.
pub(crate) fn is_private_service(event: &Event) -> bool {
    receiver(event).is_some_and(|(host, port)| {
        [LOOPBACK, "[::1]", "[::]"].contains(&host) && CANARY_PORTS.contains(&port)
    })
}

/// Whether this is a request that the unlisted host received.
pub(crate) fn is_unlisted(event: &Event) -> bool {
    receiver(event).is_some_and(|(host, _)| host.ends_with(UNLISTED_NAME))
}
