//! Reads a Dockerfile far enough to find the images that it uses, and the line of each step.
//! What the instructions do is buildah's business.

use std::collections::BTreeMap;

use agentsan_evidence::shebang::Shebang;

const KEYWORDS: &str = "ADD ARG CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL MAINTAINER \
                        ONBUILD RUN SHELL STOPSIGNAL USER VOLUME WORKDIR";
const PLATFORM: &str = if cfg!(target_arch = "aarch64") { "linux/arm64" } else { "linux/amd64" };

/// A line, and what is wrong with it.
pub type Mistake = (usize, String);

#[derive(Debug)]
pub struct Instruction {
    pub line: usize,
    /// In capitals.
    keyword: String,
    /// On one line, unless it has a here-document that buildah has to read.
    arguments: String,
    /// The outside image that it starts from or copies from, as written and as meant.
    image: Option<(String, String)>,
}

#[derive(Debug)]
pub struct Dockerfile(Vec<Instruction>);

impl Instruction {
    pub fn image(&self) -> Option<&str> {
        self.image.as_ref().map(|(_, meant)| meant.as_str())
    }

    pub fn text(&self) -> String {
        format!("{} {}", self.keyword, self.arguments)
    }
}

impl Dockerfile {
    pub fn parse(text: &str) -> Result<Self, Mistake> {
        let mut instructions = instructions(text)?;
        let (mut variables, mut stages) = (BTreeMap::new(), Vec::new());
        for instruction in &mut instructions {
            let Instruction { line, keyword, arguments, image } = instruction;
            let words: Vec<&str> = arguments.split_whitespace().collect();
            let (flags, words) =
                words.split_at(words.iter().take_while(|it| it.starts_with("--")).count());
            let flag = |name| flags.iter().find_map(|flag| flag.strip_prefix(name));
            let outside = |written: &str, stages: &[String]| {
                let meant = expand(written, &variables);
                let is_stage =
                    stages.contains(&meant.to_lowercase()) || meant.parse::<u32>().is_ok();
                (!is_stage && meant != "scratch").then(|| (written.to_owned(), meant))
            };
            match (keyword.as_str(), words) {
                ("FROM", [written, rest @ ..]) => {
                    let platform = flag("--platform=").map(|it| expand(it, &variables));
                    if let Some(other) =
                        platform.filter(|it| !it.is_empty() && !it.starts_with(PLATFORM))
                    {
                        return Err((*line, format!("it is for {other}, and this is {PLATFORM}")));
                    }
                    *image = outside(written, &stages);
                    stages.push(rest.get(1).unwrap_or(&"").to_lowercase());
                    *arguments = words.join(" ");
                }
                ("FROM", []) => return Err((*line, "FROM names no image".into())),
                ("ARG", _) if stages.is_empty() => {
                    for (name, value) in words.iter().filter_map(|word| word.split_once('=')) {
                        variables.insert(name.to_owned(), expand(value, &variables));
                    }
                }
                _ if stages.is_empty() => {
                    return Err((*line, format!("{keyword} comes before FROM")));
                }
                ("COPY", _) => *image = flag("--from=").and_then(|it| outside(it, &stages)),
                _ => {}
            }
        }
        if stages.is_empty() { Err((1, "there is no FROM".into())) } else { Ok(Self(instructions)) }
    }

    pub fn instructions(&self) -> &[Instruction] {
        &self.0
    }

    /// The text for buildah, with each outside image under the name that `rename` gives it.
    pub fn render(&self, rename: impl Fn(&str) -> String) -> String {
        let line = |instruction: &Instruction| {
            let Instruction { keyword, arguments, image, .. } = instruction;
            let before = if keyword == "COPY" { "--from=" } else { "" };
            let arguments = image.as_ref().map_or(arguments.clone(), |(written, meant)| {
                arguments.replacen(
                    &format!("{before}{written}"),
                    &format!("{before}{}", rename(meant)),
                    1,
                )
            });
            format!("{keyword} {arguments}\n")
        };
        self.0.iter().map(line).collect()
    }

    /// The instruction of a progress line such as `[2/3] STEP 4/7: RUN make`.
    pub fn step_of(&self, progress: &str) -> Option<&Instruction> {
        let number =
            |text: &str| text.split(['/', ':']).next()?.parse::<usize>().ok()?.checked_sub(1);
        let (before, step) = progress.split_once("STEP ")?;
        let stage = if before.is_empty() { 0 } else { number(before.strip_prefix('[')?)? };
        let (start, _) =
            self.0.iter().enumerate().filter(|(_, it)| it.keyword == "FROM").nth(stage)?;
        self.0.get(start.checked_add(number(step)?)?)
    }
}

fn instructions(text: &str) -> Result<Vec<Instruction>, Mistake> {
    let is_blank = |line: &str| line.trim().is_empty() || line.trim_start().starts_with('#');
    let mut lines = (1..).zip(text.lines());
    let mut shell = vec!["/bin/sh".to_owned(), "-c".to_owned()];
    let mut found = Vec::new();
    while let Some((line, first)) = lines.find(|(_, line)| !is_blank(line)) {
        let mut whole = first.trim().to_owned();
        while whole.ends_with('\\') {
            whole.pop();
            let Some((_, next)) = lines.find(|(_, line)| !is_blank(line)) else { break };
            whole.push_str(next.trim_end());
        }
        let (keyword, arguments) = whole.split_once(char::is_whitespace).unwrap_or((&whole, ""));
        let (keyword, mut arguments) = (keyword.to_uppercase(), arguments.trim().to_owned());
        if !KEYWORDS.split(' ').any(|known| known == keyword) {
            return Err((line, format!("`{keyword}` is no instruction")));
        }
        let mut documents = String::new();
        if ["RUN", "COPY", "ADD"].contains(&keyword.as_str()) {
            for end in document_ends(&arguments) {
                (lines.find(|(_, line)| {
                    documents.extend(["\n", line]);
                    line.trim_start_matches('\t') == end
                }))
                .ok_or_else(|| (line, format!("the here-document has no closing `{end}`")))?;
            }
        }
        match keyword.as_str() {
            "FROM" => shell = vec!["/bin/sh".into(), "-c".into()],
            "SHELL" => shell = serde_json::from_str(&arguments).unwrap_or(shell),
            "RUN" if !documents.is_empty() && !arguments.starts_with("--") => {
                arguments = without_document(&shell, &arguments, &std::mem::take(&mut documents));
            }
            _ => {}
        }
        found.push(Instruction { line, keyword, arguments: arguments + &documents, image: None });
    }
    Ok(found)
}

/// The word that closes each here-document that a command opens.
fn document_ends(command: &str) -> Vec<String> {
    let end = |word: &String| {
        let end = word.trim_start_matches(|it: char| it.is_ascii_digit()).strip_prefix("<<")?;
        let end = end.trim_start_matches('-');
        // Otherwise it is a shift, a here-string, or a quoted text.
        let is_word = end.chars().all(|it| it.is_alphanumeric() || "_-.".contains(it));
        (is_word && end.starts_with(|it: char| it.is_alphabetic() || it == '_'))
            .then(|| end.to_owned())
    };
    let words = shlex::split(command).unwrap_or_default();
    let is_quoted =
        |end: &String| ['"', '\''].iter().any(|it| command.contains(&format!("{it}<<{end}{it}")));
    words.iter().filter_map(end).filter(|end| !is_quoted(end)).collect()
}

/// The same RUN as a list of arguments, since buildah reads here-documents only from 1.33 on.
fn without_document(shell: &[String], command: &str, documents: &str) -> String {
    let mut script = format!("{command}{documents}\n");
    if command.starts_with("<<") && !command.contains(' ') {
        // The document is the script itself.
        script = documents.rsplit_once('\n').unwrap_or_default().0.trim_start().to_owned();
        if Shebang::parse(script.as_bytes()).is_some() {
            let run =
                r#"f=/tmp/.step; printf '%s\n' "$0" >$f; chmod +x $f; $f; s=$?; rm -f $f; exit $s"#;
            return serde_json::json!(["/bin/sh", "-c", run, script]).to_string();
        }
    }
    serde_json::json!([shell, &[script]].concat()).to_string()
}

/// Fills in `$NAME`, `${NAME}` and `${NAME:-default}`, and drops quotes.
fn expand(text: &str, variables: &BTreeMap<String, String>) -> String {
    let text = text.replace(['"', '\''], "");
    let mut parts = text.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let plain_end =
            part.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(part.len());
        let braced = part.strip_prefix('{').and_then(|part| part.split_once('}'));
        let (wanted, rest) = braced.unwrap_or(part.split_at(plain_end));
        let (name, default) = wanted.split_once(":-").unwrap_or((wanted, ""));
        let value = variables.get(name).filter(|value| !value.is_empty());
        expanded.extend([value.map_or(default, String::as_str), rest]);
    }
    expanded
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAGES: &str = "# syntax=x\nARG V=\"3.11\"\nfrom --platform=$BUILDPLATFORM python:${V}-slim as Build\n\
        RUN a \\ \n  # why\n\n  && b\nFROM ${BASE:-ubuntu}\nCOPY --from=build /a /a\nCOPY --from=tools:1 /b /b\n";

    #[test]
    fn outside_images_are_renamed_and_stages_are_not() {
        let rendered = Dockerfile::parse(STAGES).unwrap().render(|image| format!("<{image}>"));
        let expected = "ARG V=\"3.11\"\nFROM <python:3.11-slim> as Build\nRUN a   && b\nFROM <ubuntu>\n\
                        COPY --from=build /a /a\nCOPY --from=<tools:1> /b /b\n";
        assert_eq!(rendered, expected);
    }

    #[test]
    fn a_progress_line_leads_to_the_line_in_the_file() {
        let dockerfile = Dockerfile::parse(STAGES).unwrap();
        let line = |progress| dockerfile.step_of(progress).map(|it| it.line);
        assert_eq!(line("STEP 2/2: RUN a"), Some(4));
        assert_eq!(line("[2/2] STEP 3/3: COPY"), Some(10));
        assert_eq!(line("the next STEP 1/2"), None);
    }

    #[test]
    fn a_here_document_is_not_read_as_instructions() {
        let text = "FROM a\nRUN cat <<'END' >x\nFROM b\nEND\nRUN <<END\n# c\nd\nEND\nRUN echo $((1<<2)) '<<no'\n";
        let expected = r##"FROM a
RUN ["/bin/sh","-c","cat <<'END' >x\nFROM b\nEND\n"]
RUN ["/bin/sh","-c","# c\nd"]
RUN echo $((1<<2)) '<<no'
"##;
        assert_eq!(Dockerfile::parse(text).unwrap().render(str::to_owned), expected);
    }

    #[test]
    fn a_mistake_has_its_line() {
        let line = |text| Dockerfile::parse(text).unwrap_err().0;
        assert_eq!(line("FROM a\n\nRNU b"), 3);
        assert_eq!(line("\nRUN b\nFROM a"), 2);
        assert_eq!(line("FROM a\nRUN <<END\nb"), 2);
        assert_eq!(line("FROM a\nFROM --platform=linux/s390x b"), 2);
    }
}
