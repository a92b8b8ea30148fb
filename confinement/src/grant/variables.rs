//! Which of the proxy's variables a server gets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agentsan_evidence::products::PRODUCTS;
use agentsan_sanitizers::redact;
use serde::{Deserialize, Serialize};

use super::areas::Areas;
use super::home::{BASES, Home};
use super::logins::{names_a_secret, without_users};
use super::terms::Terms;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Value {
    /// As the proxy has it.
    Same,
    Text(String),
    /// A path in the private home.
    Private(PathBuf),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Variables {
    pub given: BTreeMap<String, Value>,
    /// Those that it might miss, likely secrets first.
    pub withheld: Vec<String>,
    /// The URLs in the variables of its own launcher.
    pub registries: Vec<String>,
    /// Those with a login that its launcher would do without, by asking another registry.
    pub needed: Vec<String>,
}

/// Whether every server gets it, so that it names nothing for this one.
pub fn is_plain(name: &str) -> bool {
    let known = &PRODUCTS.confinement;
    [&known.plain_variables, &known.install_variables, &known.settings_variables]
        .iter()
        .any(|it| it.has(name))
}

impl Variables {
    pub fn of(terms: &Terms, home: &Home, areas: &Areas) -> Self {
        let (mut variables, known) = (Self::default(), &PRODUCTS.confinement);
        for (name, value) in &terms.launch.env {
            let is_named = terms.named.contains(name);
            let is_installers = PRODUCTS.installers.iter().any(|it| it.variables.has(name));
            let given = if known.cache_variables.has(name) {
                areas.is_writable(Path::new(value)).then_some(Value::Same).filter(|_| is_named)
            } else if let Some(at) = BASES.iter().position(|it| it.0 == name) {
                let within = home.bases[at].strip_prefix(&home.path);
                Some(within.map_or(Value::Same, |it| Value::Private(it.into())))
            } else if is_named {
                Some(Value::Same)
            } else if is_installers && !names_a_secret(name) {
                Some(variables.of_installer(terms, name, value))
            } else if is_plain(name)
                && !names_a_secret(name)
                && (name == "PATH" || redact(value) == *value)
            {
                Some(Value::Same)
            } else {
                variables
                    .withheld
                    .extend((!known.session_variables.has(name)).then(|| name.clone()));
                None
            };
            variables.given.extend(given.map(|it| (name.clone(), it)));
        }
        variables.withheld.sort_by_key(|name| !names_a_secret(name) && !name.contains("KEY"));
        variables
    }

    /// Without it, an installer would ask the public registry for a package of the same name.
    fn of_installer(&mut self, terms: &Terms, name: &str, value: &str) -> Value {
        let kept = without_users(value);
        for launcher in terms.installers().filter(|it| it.variables.has(name)) {
            self.registries.extend(kept.split(' ').filter(|it| it.contains("://")).map(Into::into));
            self.needed.extend((launcher.falls_back && kept != value).then(|| name.to_owned()));
        }
        Value::Text(kept.into())
    }

    pub fn keep_private(&mut self, name: &str, path: &str) {
        self.given.insert(name.into(), Value::Private(path.into()));
    }
}
