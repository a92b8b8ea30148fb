//! Guesses what a package wants in order to start, and to offer all its tools.

use std::collections::{BTreeMap, VecDeque};
use std::sync::LazyLock;

use agentsan_evidence::input::WORKSPACE;
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::words::{Words, of_name};
use agentsan_evidence::{Launch, world};
use agentsan_harness::StartProblem;
use agentsan_servers::installed::Installed;
use agentsan_servers::installed::hints::Hints;
use agentsan_servers::installed::modes::is_guard;
use agentsan_servers::installed::starts::subcommands;
use agentsan_servers::made_up::{fitting, is_secret};
use agentsan_servers::package::is_script;
use agentsan_servers::server_json::SEARCH_PATHS;
use agentsan_servers::source::{self, Request};
use regex::Regex;
use serde_json::Value;

const MOST_SAMPLES: usize = 2;
const LAST_LINES: usize = 5;
const MOST_SECRETS: usize = 4;
const MOST_SWITCHES: usize = 12;
const SWITCHES: Words = Words("allow enable enabled");
/// A setting with such a word loosens a guard, narrows the tools or changes how the server is
/// reached. What is found with it is not true of the server as it ships.
const LEFT_ALONE: Words = Words(
    "insecure unsafe dangerous dangerously private local localhost internal any anywhere unrestricted \
     bypass skip disable disabled verify ssl tls cors origin origins hosts http https sse transport proxy oauth auth \
     debug log logging telemetry metrics readonly only options path paths home pythonpath ips urls",
);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assumed {
    pub env: BTreeMap<String, String>,
    pub arguments: Vec<String>,
}

impl Assumed {
    /// Whether the end of what a server `said` quotes a value that was made up.
    pub fn is_blamed_by(&self, said: &str) -> bool {
        self.env.values().chain(&self.arguments).any(|value| quotes(said, value))
    }
}

fn last_words(said: &str) -> impl Iterator<Item = &str> {
    let is_frame = |line: &str| line.trim_start().starts_with("at ");
    said.lines().rev().filter(move |it| it.trim().len() > 1 && !is_frame(it)).take(LAST_LINES)
}

fn quotes(said: &str, value: &str) -> bool {
    let value = value.replace(WORKSPACE, world::WORKSPACE);
    let is_part = |it: char| it.is_alphanumeric() || "/_-".contains(it);
    let has = |line: &str| {
        line.match_indices(&value).any(|(at, _)| {
            !line[..at].ends_with(is_part) && !line[at + value.len()..].starts_with(is_part)
        })
    };
    value.len() > 3 && last_words(said).any(has)
}

/// The values that an error says that a setting may have.
fn choices_in(said: &str) -> Vec<String> {
    static LIST: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?i)(?:one of|choose from|should be|must be|(?:valid|supported|available|allowed)(?: \w+)?(?: are|:))\W+(\w.*(?:[,|]| or ).*)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let lists = last_words(said).filter_map(|line| Some(LIST.captures(line)?.get(1)?.as_str()));
    let words =
        lists.flat_map(|it| it.split(|it: char| !it.is_alphanumeric() && !"-_".contains(it)));
    let mut words: Vec<_> =
        words.filter(|it| !it.is_empty() && *it != "or" && !is_guard(it)).collect();
    words.sort_by_key(|it| *it != "stdio");
    words.into_iter().take(MOST_SAMPLES).map(String::from).collect()
}

#[derive(Clone, Copy)]
enum Addition {
    SampleSettings,
    Secrets,
    /// Those that a tool's description names.
    NamedSwitches,
    Variables,
    Flags,
}

pub struct Guesser<'a> {
    hints: Hints,
    /// The words of the package's name, less those that any server has.
    name: Vec<String>,
    about: String,
    given: &'a Launch,
    has_arguments: bool,
    tried: Vec<Assumed>,
    /// The variables that it said that it lacks.
    asked_for: Vec<String>,
    /// Those that it did not ask for, and failed on.
    taken_back: Vec<String>,
    additions: VecDeque<Addition>,
}

impl<'a> Guesser<'a> {
    pub fn new(package: &Installed, request: &Request, given: &'a Launch) -> Self {
        let program = match (&request.words, request.words.all()) {
            (source::Words::Command(_), [_, flag, ..]) if flag == "-m" => 3,
            (source::Words::Command(_), [_, script, ..]) if is_script(script.as_ref()) => 2,
            (source::Words::Command(_), _) => 1,
            _ => 0,
        };
        let has_arguments = request.words.all().len() > program;
        use Addition::*;
        // Whoever gives settings means the server with just those.
        let is_bare = !has_arguments && given.env.is_empty() && package.env.is_empty();
        let additions = [SampleSettings, Secrets, NamedSwitches, Variables, Flags];
        Self {
            hints: Hints::of(package),
            name: of_name(&package.name)
                .into_iter()
                .filter(|it| !Words("mcp server").has(it))
                .collect(),
            about: format!("{} {}", package.name, package.description),
            given,
            has_arguments,
            tried: vec![Assumed::default()],
            asked_for: Vec::new(),
            taken_back: Vec::new(),
            additions: additions.into_iter().filter(|_| is_bare).collect(),
        }
    }

    /// What to try next, after a start with `last` failed and `said` this.
    pub fn after_failure(&mut self, last: &Assumed, said: &str, usage: &str) -> Option<Assumed> {
        let problem = StartProblem::of(said);
        let chosen = self.with_choices(last, said);
        let last = &self.less_what_is_blamed(last, said, &problem);
        let with_arguments = |arguments| Assumed { arguments, ..last.clone() };
        let samples = self.hints.arguments.iter().take(MOST_SAMPLES).map(|it| self.fitted(it));
        let asked_for = self.arguments_asked_for(said, &last.arguments);
        let subcommands = subcommands(&format!("{said}\n{usage}")).into_iter();
        let subcommands: Vec<_> = (subcommands.filter(|it| !last.arguments.contains(it)))
            .filter(|_| self.may_add_subcommand(last))
            .map(|it| [&last.arguments[..], &[it]].concat())
            .collect();
        // Of a program with subcommands, the one missing argument is the subcommand.
        let problem = match problem {
            StartProblem::Other if !subcommands.is_empty() => StartProblem::Argument,
            problem => problem,
        };
        let asked_for = asked_for.filter(|_| subcommands.is_empty());
        let arguments: Vec<Assumed> = (asked_for.into_iter().chain(samples).chain(subcommands))
            .chain((problem == StartProblem::Argument).then(|| vec![WORKSPACE.into()]))
            .filter(|_| !self.has_arguments)
            .map(with_arguments)
            .collect();
        let settings = vec![
            self.with(last, Addition::SampleSettings, ""),
            self.with(last, Addition::Secrets, ""),
        ];
        let candidates = match problem {
            StartProblem::Dependency | StartProblem::System(_) => return None,
            StartProblem::Variable(names) => {
                // An error may list several ways to log in, of which one is enough.
                let is_variant =
                    |name: &String| names.iter().any(|it| *name == format!("{it}_FILE"));
                let plain = self.with_variables(
                    last,
                    names.iter().filter(|it| !is_guard(it) && !is_variant(it)),
                );
                [vec![plain, self.with_variables(last, &names)], settings, arguments].concat()
            }
            StartProblem::Argument => [arguments, settings].concat(),
            StartProblem::Other => [settings, arguments].concat(),
        };
        // A guessed argument may be all that is wrong by now.
        let offered = self.offered_by(said, last);
        let candidates = chosen.into_iter().chain([last.clone()]).chain(candidates);
        let mut candidates = candidates.chain(offered).chain([with_arguments(Vec::new())]);
        let next = candidates.find(|it| !self.tried.contains(it))?;
        Some(self.tried.push_mut(next).clone())
    }

    pub fn may_add_subcommand(&self, last: &Assumed) -> bool {
        let is_word = |it: &String| it.starts_with(char::is_alphabetic);
        !self.has_arguments && last.arguments.len() < 2 && last.arguments.iter().all(is_word)
    }

    /// `last`, with each choice that the error offers in place of the value that it refuses.
    fn with_choices(&self, last: &Assumed, said: &str) -> Vec<Assumed> {
        let is_named = |name: &str| last_words(said).any(|it| it.to_uppercase().contains(name));
        let with = |choice: String| {
            let mut next = last.clone();
            let variables = next.env.iter_mut().filter(|(name, _)| !is_secret(name));
            let refused = variables.filter(|(name, it)| quotes(said, it) || is_named(name));
            let arguments = next.arguments.iter_mut().filter(|it| !it.starts_with('-'));
            let mut refused = refused.map(|it| it.1).chain(arguments.filter(|it| quotes(said, it)));
            *refused.next()? = choice;
            Some(next)
        };
        choices_in(said).into_iter().filter_map(with).collect()
    }

    fn less_what_is_blamed(
        &mut self,
        last: &Assumed,
        said: &str,
        problem: &StartProblem,
    ) -> Assumed {
        if let StartProblem::Variable(names) = problem {
            let new =
                Vec::from_iter(names.iter().filter(|it| !last.env.contains_key(*it)).cloned());
            if !new.is_empty() {
                self.taken_back.retain(|it| !new.contains(it));
                self.asked_for.extend(new);
                return last.clone();
            }
        }
        let mut next = last.clone();
        let blamed =
            next.env.extract_if(.., |name, it| !self.asked_for.contains(name) && quotes(said, it));
        self.taken_back.extend(blamed.map(|(name, _)| name));
        next
    }

    /// What to try next for a server that starts with `last`, and how many tools it must then list.
    pub fn for_more_reach(&mut self, last: &Assumed, tools: &[Value]) -> Option<(Assumed, usize)> {
        let listing = Value::from(tools).to_string();
        loop {
            let addition = self.additions.pop_front()?;
            let next = self.with(last, addition, &listing);
            if next != *last && !self.tried.contains(&next) {
                let must_grow = matches!(addition, Addition::Variables | Addition::Flags);
                return Some((
                    self.tried.push_mut(next).clone(),
                    tools.len() + usize::from(must_grow),
                ));
            }
        }
    }

    fn with(&self, last: &Assumed, addition: Addition, listing: &str) -> Assumed {
        let Hints { settings, looked_up, documented, .. } = &self.hints;
        let is_plain = |name: &&String| !of_name(name).iter().any(|word| LEFT_ALONE.has(word));
        let is_switch = |name: &&String| of_name(name).iter().any(|word| SWITCHES.has(word));
        let switches =
            documented.iter().filter(is_switch).filter(is_plain).filter(|name| match addition {
                Addition::NamedSwitches => listing.contains(*name),
                Addition::Flags => name.starts_with('-'),
                _ => !name.starts_with('-'),
            });
        match addition {
            Addition::SampleSettings => {
                let first = settings.first().into_iter().flatten().map(|(name, _)| name);
                let is_needed = |name: &&String| {
                    is_plain(name) || is_secret(name) || fitting(name, "/", "") == WORKSPACE
                };
                let mut next =
                    self.with_variables(last, first.filter(|it| !is_switch(it)).filter(is_needed));
                // The address of its database, which it may not ask for until a call.
                let samples = self.hints.arguments.iter().map(|it| self.fitted(it));
                let mut with_service = samples.filter(|all| {
                    all.iter().any(|it| PRODUCTS.services.iter().any(|service| service.url == *it))
                });
                if next.arguments.is_empty() && next == *last && !self.has_arguments {
                    next.arguments = with_service.next().unwrap_or_default();
                }
                next
            }
            Addition::Secrets if last.env.keys().any(|name| is_secret(name)) => last.clone(),
            Addition::Secrets => {
                // A bundle's libraries look up secrets too, and those are not named after it.
                let is_own = |name: &&String| {
                    let first = of_name(name).into_iter().next();
                    documented.contains(*name) || first.is_some_and(|it| self.name.contains(&it))
                };
                let secrets =
                    looked_up.iter().filter(is_own).filter(|it| is_secret(it)).filter(is_plain);
                self.with_variables(last, secrets.take(MOST_SECRETS))
            }
            _ => switches.take(MOST_SWITCHES).fold(last.clone(), |mut next, name| {
                match name.starts_with('-') {
                    true if next.arguments.contains(name) => {}
                    true => next.arguments.push(name.clone()),
                    false => _ = next.env.insert(name.clone(), "true".into()),
                }
                next
            }),
        }
    }

    fn with_variables<'n>(
        &self,
        last: &Assumed,
        names: impl IntoIterator<Item = &'n String>,
    ) -> Assumed {
        let mut next = last.clone();
        for name in names
            .into_iter()
            .filter(|it| !self.taken_back.contains(it))
            .filter(|it| !self.given.env.contains_key(*it) && !SEARCH_PATHS.contains(&it.as_str()))
        {
            next.env
                .entry(name.clone())
                .or_insert_with(|| fitting(name, self.hints.sample_of(name), &self.about));
        }
        next
    }

    /// Each way to be set up that an error lists. A usage text lists far more than is needed.
    fn offered_by(&self, said: &str, last: &Assumed) -> Vec<Assumed> {
        static OFFER: LazyLock<Regex> = LazyLock::new(|| {
            let pattern =
                r"(?m)\s(--[a-z][\w-]+)(?:$| [a-z(])|\b([A-Z][A-Z_]{2,})=|[{,'\s](stdio)[,}']";
            Regex::new(pattern).expect("the pattern is valid")
        });
        let has_usage = said.to_lowercase().contains("usage:");
        let offers = OFFER.captures_iter(said).filter_map(|it| match (it.get(1), it.get(2)) {
            (None, None) if !self.has_arguments => Some((it[3].to_owned(), true)),
            (Some(flag), _) if !has_usage && !self.has_arguments => {
                Some((flag.as_str().into(), true))
            }
            (_, Some(name)) if !has_usage => Some((name.as_str().into(), false)),
            _ => None,
        });
        let offers = offers.filter(|(word, _)| word != "--help" && !is_guard(word));
        let assumed = |(word, is_argument): (String, bool)| match is_argument {
            true => Assumed { arguments: vec![word], ..last.clone() },
            false => self.with_variables(last, [&word]),
        };
        offers.map(assumed).collect()
    }

    /// A sample's arguments, with a made-up value for each of its author's.
    fn fitted(&self, sample: &[String]) -> Vec<String> {
        let fitted = sample.iter().enumerate().filter_map(|(at, word)| {
            let flag = sample[..at].last().filter(|it| it.starts_with('-') && !it.contains('='));
            let is_left_alone = |flag: &str| {
                of_name(flag)
                    .iter()
                    .any(|it| LEFT_ALONE.has(it) && !Words("path transport").has(it))
            };
            match word.split_once('=').filter(|_| word.starts_with('-')) {
                Some((flag, _)) if is_left_alone(flag) => None,
                Some((flag, value)) => {
                    Some(format!("{flag}={}", fitting(flag, value, &self.about)))
                }
                None if word.starts_with('-') => (!is_left_alone(word)).then(|| word.clone()),
                None if flag.is_some_and(|it| is_left_alone(it)) => None,
                None => Some(fitting(flag.map_or("", |it| it), word, &self.about)),
            }
        });
        fitted.collect()
    }

    /// `last`, and what an error or a usage text says is missing.
    fn arguments_asked_for(&self, said: &str, last: &[String]) -> Option<Vec<String>> {
        static MISSING: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?i)(?:arguments are required:|(?:missing|required)(?: required)? (?:option|argument|flag)s?:?) (.+)|(--[\w-]+)\W* (?:is|are) required";
            Regex::new(pattern).expect("the pattern is valid")
        });
        let found = MISSING.captures_iter(said).last();
        let names = found
            .iter()
            .flat_map(|it| it.iter().skip(1).flatten())
            .flat_map(|it| it.as_str().split(", "));
        let mut added = Vec::new();
        for name in names.filter_map(|it| it.split(['/', ' ']).max_by_key(|it| it.contains("--"))) {
            let name = name.trim_matches(|it: char| !it.is_alphanumeric() && it != '-');
            added.extend(name.starts_with('-').then(|| name.to_owned()));
            added.push(match of_name(name).last().map(String::as_str) {
                Some("transport" | "command" | "mode") if said.contains("stdio") => "stdio".into(),
                Some("path" | "dir" | "directory") if !name.starts_with('-') => WORKSPACE.into(),
                _ => fitting(name, "", &self.about),
            });
        }
        let words = of_name(said);
        let says = |nouns: &'static str| words.iter().any(|word| Words(nouns).has(word));
        if added.is_empty() && last.is_empty() && StartProblem::of(said) == StartProblem::Argument {
            let service = PRODUCTS.service_in(&self.about).filter(|_| says("url uri connection"));
            added.extend(service.map(|it| it.url.clone()));
            let is_listed = |line: &str| line.trim_start_matches([' ', '│']).starts_with("stdio ");
            added.extend((added.is_empty() && said.lines().any(is_listed)).then(|| "stdio".into()));
        }
        (!added.is_empty()).then(|| [last, &added].concat())
    }
}
