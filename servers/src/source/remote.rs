//! A server that runs elsewhere, of which a scan reads only the text.

use agentsan_evidence::text::looks_random;
use url::Url;

#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    /// Or why it can't be asked.
    pub url: Result<Url, String>,
    /// It is in a config with local servers, and those are what the scan is to test.
    pub is_beside_local: bool,
}

impl Remote {
    pub fn is_url(text: &str) -> bool {
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
        matches!(scheme.as_deref(), Some("http" | "https"))
    }

    /// `written` may have a client's variables. No error quotes it, since it may hold a key.
    pub fn at(written: &str) -> Self {
        Self { url: without_variables(written), is_beside_local: false }
    }

    /// Without its query, or a step of its path that may be a key.
    pub fn shown(&self) -> Option<String> {
        let url = self.url.as_ref().ok()?;
        let steps = url.path().split('/');
        let steps = steps.map(|step| if may_be_a_key(step) { "…" } else { step });
        Some(url.origin().ascii_serialization() + &Vec::from_iter(steps).join("/"))
    }
}

pub fn may_be_a_key(step: &str) -> bool {
    step.len() >= 24 || looks_random(step, 12)
}

fn without_variables(written: &str) -> Result<Url, String> {
    let has_variable = |text: &str| text.contains(['$', '{']);
    let (address, query) = written.split_once('?').unwrap_or((written, ""));
    if has_variable(address) {
        return Err("its URL has a variable, whose value a scan never sends. \
                    To check its text, give `scan` the URL itself"
            .into());
    }
    let mut url = Url::parse(address).map_err(|cause| format!("its URL is not valid: {cause}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("its URL must start with http:// or https://".into());
    }
    let kept = Vec::from_iter(query.split('&').filter(|pair| !has_variable(pair))).join("&");
    url.set_query(Some(&*kept).filter(|it| !it.is_empty()));
    // These would become a header. Neither call fails for a URL with a host.
    let _ = url.set_username("").and(url.set_password(None));
    Ok(url)
}
