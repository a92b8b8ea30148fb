//! Reads a client's config, and rewrites its entries.

use std::path::Path;

use agentsan_servers::text_file;

use crate::config::{ClientConfig, EntryPlan, Error, Listed, Plan, Proxy, Veto};
use crate::edit::Editor;
use crate::entry::{self, Entry, Refusal, entries};
use crate::guard::Guard;
use crate::known::{COPILOT, Found, Scope};
use crate::tree::{self, Node, Syntax};
use crate::{local, remote};

const UNUSUAL_LAYOUT: &str = "its layout is too unusual to rewrite and restore exactly";

impl ClientConfig {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::read_as(&Found::elsewhere(path.to_owned()))
    }

    pub(crate) fn read_as(found: &Found) -> Result<Self, Error> {
        let Found { client, scope, path } = found;
        let text = text_file::read_as_saved(path)
            .map_err(|cause| Error::Unreadable { path: path.to_owned(), cause })?;
        let is_toml = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"));
        let mut config =
            Self::parse(text, if is_toml { Syntax::Toml } else { Syntax::Json }, *client)
                .map_err(|problem| Error::Invalid { path: path.to_owned(), problem })?;
        if (*scope == Scope::Plugin || found.is_read_by(COPILOT)) && config.is_empty() {
            config.root = entry::as_servers(config.root);
        }
        Ok(config)
    }

    pub(crate) fn parse(
        text: String,
        syntax: Syntax,
        client: Option<&'static str>,
    ) -> Result<Self, String> {
        Ok(Self { root: tree::parse(&text, syntax)?, text, syntax, client })
    }

    pub(crate) fn is_toml(&self) -> bool {
        self.syntax == Syntax::Toml
    }

    pub(crate) fn is_empty(&self) -> bool {
        entries(&self.root).is_empty()
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Puts the proxy in front of every entry that `unwrap` could then restore byte for byte.
    pub fn wrap(&self, guard: &Guard) -> Plan {
        self.wrap_where(guard, &[])
    }

    /// `vetoes` are by the entries' order.
    pub(crate) fn wrap_where(&self, guard: &Guard, vetoes: &[Option<Veto>]) -> Plan {
        let veto = |index: usize| vetoes.get(index).and_then(Option::as_ref);
        let wrap = |editor: &mut Editor, entry: &Entry, index| match (entry.launch()?, entry.url())
        {
            (Some(launch), _) if launch.proxy_position(&guard.program).is_some() => Ok(false),
            _ if let Some(veto) = veto(index) => Err(veto.reason.clone()),
            (Some(launch), _) => local::wrap(editor, entry, &launch, guard).map(|()| true),
            (None, Some(url)) => remote::wrap(editor, (entry, url), self, guard).map(|()| true),
            (None, None) => Err("it has no command or URL: something else starts it".into()),
        };
        let restores = |wrapped: &Self, outcomes: &Outcomes| {
            let restored = wrapped.rewrite(|editor, entry, index| match outcomes[index] {
                Ok(true) => unwrap_entry(editor, entry, guard),
                _ => Ok(false),
            });
            restored.is_some_and(|(restored, _)| restored.text == self.text)
        };
        let (wrapped, outcomes) = self.rewrite_where_sound(wrap, restores);
        let refreshed = wrapped.rewrite(|editor, entry, index| {
            let launch = entry.launch()?;
            match (
                launch.as_ref().and_then(|it| Some((it, it.proxy_position(&guard.program)?))),
                veto(index),
            ) {
                (Some(_), Some(Veto { undoes: true, .. })) => {
                    return unwrap_entry(editor, entry, guard);
                }
                (Some((launch, proxy_at)), None) => {
                    local::refresh(editor, entry, launch, proxy_at, guard)
                }
                _ => {}
            }
            Ok(true)
        });
        let mut plan =
            self.plan(refreshed.map_or(wrapped, |(refreshed, _)| refreshed), outcomes, guard);
        for (index, step) in plan.steps.iter_mut().enumerate() {
            let undoing = veto(index).filter(|veto| veto.undoes && step.before.proxy.is_some());
            step.undone_for = undoing.map(|veto| veto.reason.clone());
        }
        plan
    }

    /// Takes the proxy out of every entry, and keeps whatever else has changed since `wrap`.
    pub fn unwrap(&self, guard: &Guard) -> Plan {
        self.unwrap_where(guard, &|_| true)
    }

    pub(crate) fn unwrap_where(&self, guard: &Guard, is_ours: &dyn Fn(usize) -> bool) -> Plan {
        let listed = self.listed(guard);
        let unwrap = |editor: &mut Editor, entry: &Entry, index: usize| match listed[index].proxy {
            Some(_) if !is_ours(index) => Err("`wrap` did not write it".into()),
            _ => unwrap_entry(editor, entry, guard),
        };
        let (unwrapped, outcomes) = self.rewrite_where_sound(unwrap, |_, _| true);
        self.plan(unwrapped, outcomes, guard)
    }

    /// Edits every entry; if the result is not sound, every entry whose own edit is.
    fn rewrite_where_sound(
        &self,
        edit: impl Fn(&mut Editor, &Entry, usize) -> Result<bool, Refusal>,
        is_sound: impl Fn(&Self, &Outcomes) -> bool,
    ) -> (Self, Outcomes) {
        let attempt = |chosen: &dyn Fn(usize) -> bool| {
            let rewritten = self.rewrite(|editor, entry, index| {
                if chosen(index) { edit(editor, entry, index) } else { Err(UNUSUAL_LAYOUT.into()) }
            });
            rewritten.filter(|(config, outcomes)| is_sound(config, outcomes))
        };
        let only_sound_entries = || {
            let indices = 0..entries(&self.root).len();
            let sound: Vec<_> =
                indices.map(|one| attempt(&|index| index == one).is_some()).collect();
            attempt(&|index| sound[index])
        };
        attempt(&|_| true)
            .or_else(only_sound_entries)
            .or_else(|| attempt(&|_| false))
            .expect("the text with no edit parses as it did before")
    }

    /// Gives `None` unless the new text parses and has as many entries.
    fn rewrite(
        &self,
        edit: impl Fn(&mut Editor, &Entry, usize) -> Result<bool, Refusal>,
    ) -> Option<(Self, Outcomes)> {
        let mut editor = Editor::new(&self.text, self.syntax);
        let outcomes: Outcomes = (entries(&self.root).iter().enumerate())
            .map(|(index, entry)| editor.attempt(|editor| edit(editor, entry, index)))
            .collect();
        let mut rewritten = Self::parse(editor.finish()?, self.syntax, self.client).ok()?;
        if rewritten.is_empty() && !outcomes.is_empty() {
            rewritten.root = entry::as_servers(rewritten.root);
        }
        (entries(&rewritten.root).len() == outcomes.len()).then_some((rewritten, outcomes))
    }

    fn plan(&self, new: Self, outcomes: Outcomes, guard: &Guard) -> Plan {
        let pairs = self.listed(guard).into_iter().zip(new.listed(guard)).zip(outcomes);
        let steps = pairs.map(|((before, after), outcome)| EntryPlan {
            before,
            after: outcome.map(|_| after),
            overridden_by: None,
            undone_for: None,
            sandbox: None,
            is_settings_only: false,
        });
        Plan { steps: steps.collect(), text: new.text }
    }

    pub(crate) fn listed(&self, guard: &Guard) -> Vec<Listed> {
        let list = |entry: &Entry| {
            let launch = entry.launch().ok().flatten();
            let words = match &launch {
                Some(launch) => launch.words.clone(),
                None => entry.url().iter().map(|url| &url.node).collect(),
            };
            let shown =
                |word: &&Node| word.text().unwrap_or(&self.text[word.span.clone()]).to_owned();
            let guarded = launch.filter(|launch| launch.proxy_position(&guard.program).is_some());
            Listed {
                name: entry.name.to_owned(),
                project: entry.project.map(str::to_owned),
                launch: words.iter().map(shown).collect(),
                settings: entry.table.to_json(&self.text),
                proxy: guarded.map(|launch| Proxy {
                    name: launch.value("--name").map(str::to_owned),
                    mode: launch.value("--mode").and_then(|mode| mode.parse().ok()),
                    is_remote: launch.is_remote(),
                    is_confined: launch.has(super::guard::CONFINE),
                    program_is_gone: local::is_gone(launch.program()),
                }),
            }
        };
        entries(&self.root).iter().map(list).collect()
    }
}

/// For each entry, whether it was edited, or why it could not be.
type Outcomes = Vec<Result<bool, Refusal>>;

fn unwrap_entry(editor: &mut Editor, entry: &Entry, guard: &Guard) -> Result<bool, Refusal> {
    let launch = entry.launch().ok().flatten();
    match launch.filter(|launch| launch.proxy_position(&guard.program).is_some()) {
        Some(launch) if launch.is_remote() => remote::unwrap(editor, &launch)?,
        Some(launch) => local::unwrap(editor, &launch)?,
        None => return Ok(false),
    }
    Ok(true)
}
