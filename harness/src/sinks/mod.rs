//! The dangerous calls in the server's code: which there are, and how far the scan got with each.

pub mod javascript;
mod origin;
pub mod outline;
pub mod table;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use agentsan_evidence::Finding;
use agentsan_evidence::finding::SourceLine;
use agentsan_evidence::scan::{Feedback, Sink, SinkKind, SinkState};
use agentsan_sanitizers::fuzzing::{Frame, Hit};

use crate::client::Client;
use crate::feedback::points::Points;
use origin::Origins;
use outline::Outline;
use table::TABLE;

/// A file with more points than this on each line is minified, and its lines say nothing.
const MOST_POINTS_PER_LINE: usize = 8;

/// A file, a line and a column. Where a library makes the dangerous call, no column is known.
pub type Site = Frame;

struct File {
    language: Feedback,
    outline: Outline,
    /// The line and the counter of each coverage point.
    points: Vec<(u32, u32)>,
    is_minified: bool,
    origins: Origins,
}

struct Known {
    kind: SinkKind,
    call: String,
    state: SinkState,
    /// Some tool's call got there.
    by_tool: bool,
}

pub struct Sinks {
    /// The project's folder.
    folder: PathBuf,
    files: HashMap<String, File>,
    sites: BTreeMap<Site, Known>,
}

impl Sinks {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), files: HashMap::new(), sites: BTreeMap::new() }
    }

    pub fn add_file(&mut self, points: Points, client: &mut Client) {
        let lines: HashSet<_> = points.lines.iter().collect();
        let origins = Origins::beside(Path::new(&points.file), client);
        let file = File {
            language: points.language,
            is_minified: points.lines.len() > MOST_POINTS_PER_LINE * lines.len(),
            points: (0..points.lines.len())
                .map(|at| (points.lines[at], points.counter(at)))
                .collect(),
            outline: points.outline,
            origins,
        };
        for (line, column, kind, call) in &file.outline.sinks {
            if file.is_own(&points.file, *line, Some(*column)) {
                let (kind, call, state) = (*kind, call.clone(), SinkState::Unreached);
                let site = (points.file.clone(), *line, Some(*column));
                self.sites.insert(site, Known { kind, call, state, by_tool: false });
            }
        }
        self.files.insert(points.file, file);
    }

    /// The listed sink that the hit is at, or else the innermost line of the server's own.
    pub fn site_of(&self, hit: &Hit) -> Option<Site> {
        let (file, line, column) = self.own_frames(hit).next()?;
        let on_line =
            self.sites.range((file.clone(), *line, None)..=(file.clone(), *line, Some(u32::MAX)));
        let listed = on_line.filter(|(site, known)| match column {
            Some(_) => site.2 == *column,
            None => site.2.is_some() || known.kind == hit.kind,
        });
        let best = listed.max_by_key(|(_, known)| known.kind == hit.kind).map(|it| it.0.clone());
        best.or(Some((file.clone(), *line, *column)))
    }

    /// A call that is not listed counts as a sink only once a value gets there.
    pub fn note(&mut self, hit: &Hit, state: SinkState, by_tool: bool) -> Option<Site> {
        let site = self.site_of(hit).filter(|_| hit.kind.is_dangerous())?;
        if state > SinkState::Reached {
            let call = String::new();
            self.sites.entry(site.clone()).or_insert(Known {
                kind: hit.kind,
                call,
                state,
                by_tool,
            });
        }
        let known = self.sites.get_mut(&site)?;
        (known.state, known.by_tool) = (known.state.max(state), known.by_tool || by_tool);
        Some(site)
    }

    /// Gives the finding the line of `hit`, the line in its tool, and the fix for that call.
    /// `sharers` says for a counter that the call marked how many tools reach it.
    pub fn locate(
        &mut self,
        finding: &mut Finding,
        hit: &Hit,
        sharers: impl Fn(u32) -> Option<usize>,
    ) {
        let Some(site) = self.note(hit, SinkState::Flow, true) else { return };
        finding.source = Some(self.shown(&site));
        // A dispatcher is shared by all tools, and a helper by some.
        let shared_by = |(file, line, _): &&Frame| {
            let before = self.files[file].points.iter().filter(|it| it.0 <= *line);
            let marked =
                before.filter_map(|(line, counter)| Some((Reverse(line), sharers(*counter)?)));
            marked.min().map_or(usize::MAX, |(_, sharers)| sharers)
        };
        let mut frames: Vec<_> = self.own_frames(hit).collect();
        // What calls a function through a table, or through a library, is beyond the tool.
        let linked = frames.windows(2).take_while(|pair| self.calls_by_name(pair[1], pair[0]));
        frames.truncate(linked.count() + 1);
        let in_tool = frames.into_iter().rev().min_by_key(shared_by).map(|it| self.shown(it));
        finding.led_from = in_tool.filter(|line| Some(line) != finding.source.as_ref());

        let Known { kind, call, .. } = &self.sites[&site];
        let usual = agentsan_sanitizers::rules().find(|rule| rule.name == finding.rule);
        let own = TABLE.fix(self.files[&site.0].language, &finding.rule, *kind, call);
        if let Some((usual, own)) = usual.zip(own).filter(|_| !call.is_empty()) {
            // A probe's own advice stays, unless it is about this very kind of call.
            match finding.fix.strip_prefix(usual.fix) {
                Some(rest) => finding.fix = own + rest,
                None if *kind >= SinkKind::Loader => finding.fix = own,
                None => {}
            }
        }
    }

    /// As it was written, and relative to its package or its project.
    pub fn shown(&self, (path, line, column): &Site) -> SourceLine {
        let (file, line) =
            self.files[path].origins.of_line(*line, *column).unwrap_or((Path::new(path), *line));
        SourceLine { file: origin::shown(file, &self.folder), line }
    }

    /// `is_reached` says whether some tool's call marked a counter.
    pub fn list(&self, is_reached: impl Fn(u32) -> bool) -> Vec<Sink> {
        let files = self.files.iter().map(|(path, file)| {
            let reached = file.points.iter().filter(|(_, counter)| is_reached(*counter));
            (path.as_str(), &file.outline, reached.map(|(line, _)| *line).collect())
        });
        let led_to = outline::led_to(files.collect());
        let sinks = self.sites.iter().map(|(site, known)| {
            let function = self.files[&site.0].outline.function_at(site.1);
            Sink {
                kind: known.kind,
                source: self.shown(site),
                state: known.state,
                call: known.call.clone(),
                from_tools: known.by_tool
                    || function.is_some_and(|it| led_to.contains(&(&*site.0, it))),
                server: String::new(),
            }
        });
        sinks.collect()
    }

    /// Whether the code has such a sink that no call has reached.
    pub fn awaits(&self, kind: SinkKind) -> bool {
        self.sites.values().any(|it| it.kind == kind && it.state == SinkState::Unreached)
    }

    fn calls_by_name(&self, outer: &Frame, inner: &Frame) -> bool {
        let function = |(file, line, _): &Frame| {
            let outline = &self.files[file].outline;
            Some(&outline.functions[outline.function_at(*line)?])
        };
        function(outer).zip(function(inner)).is_some_and(|(outer, inner)| {
            let is_inside = outer.lines.0 <= inner.lines.0 && inner.lines.1 <= outer.lines.1;
            outer.calls.contains(&inner.name) || inner.name.is_empty() && is_inside
        })
    }

    fn own_frames<'h>(&self, hit: &'h Hit) -> impl Iterator<Item = &'h Frame> {
        let is_own = |(file, line, column): &&Frame| {
            self.files.get(file).is_some_and(|it| it.is_own(file, *line, *column))
        };
        hit.stack.iter().filter(is_own)
    }
}

impl File {
    /// A bundle holds its libraries too.
    fn is_own(&self, path: &str, line: u32, column: Option<u32>) -> bool {
        (column.is_some() || !self.is_minified)
            && !self.outline.is_foreign(line)
            && !self.origins.is_foreign(path, line, column)
    }
}
