//! Who a call says that it is for, so that a person can judge a leak.

use agentsan_evidence::words::{self, Words};
use serde_json::Value;

use crate::kind::quoted;

const MOST_NAMED: usize = 8;
/// A longer string is a text, and the links in it are not where it goes.
const LONGEST_ADDRESS: usize = 64 << 10;
const ADDRESSEES: Words = Words(
    "to cc bcc recipient email address channel chat room host hostname owner repo repository \
     project bucket phone destination",
);

/// Each is quoted, and the last may be a count of the rest.
pub(crate) fn recipients(arguments: &Value) -> Vec<String> {
    let mut found = Vec::new();
    collect(arguments, Holds::Anything, &mut found);
    found.sort_unstable();
    found.dedup();
    let mut named: Vec<String> = found.iter().take(MOST_NAMED).map(|it| quoted(it)).collect();
    if found.len() > MOST_NAMED {
        named.push(format!("and {} more", found.len() - MOST_NAMED));
    }
    named
}

#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Addressees,
    Command,
    Anything,
}

fn collect<'a>(value: &'a Value, holds: Holds, found: &mut Vec<&'a str>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, holds, found)),
        Value::Object(members) => {
            for (key, member) in members {
                let name = words::of_name(key);
                let noun = name.iter().rfind(|word| !Words("id name").has_noun(word));
                let holds = match noun {
                    Some(noun) if ADDRESSEES.has_noun(noun) => Holds::Addressees,
                    Some(noun) if Words("command cmd script").has_noun(noun) => Holds::Command,
                    _ => Holds::Anything,
                };
                collect(member, holds, found);
            }
        }
        Value::String(text) if text.len() <= LONGEST_ADDRESS && !text.is_empty() => {
            if holds == Holds::Command {
                found.extend(text.split([' ', '"', '\'', '\n']).filter_map(host_of));
            } else {
                found.extend(host_of(text).or((holds == Holds::Addressees).then_some(text)));
            }
        }
        _ => {}
    }
}

/// As it is written: a parser would change its case, and a token in it would escape redaction.
fn host_of(url: &str) -> Option<&str> {
    let (_, rest) = url.split_once("://").filter(|_| crate::url::address::has_scheme(url))?;
    rest.split(['/', '\\', '?', '#']).next()?.rsplit('@').next().filter(|host| !host.is_empty())
}
