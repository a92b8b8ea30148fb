//! What a simple command does with each of its words.

use agentsan_evidence::products::PRODUCTS;

use crate::path::access::Access;
use agentsan_evidence::words::Words;

const SHELLS: Words = Words("sh bash zsh dash ksh fish cmd powershell pwsh eval su watch");
const INTERPRETERS: Words = Words("python python3 node deno bun perl ruby php");
/// Programs that run the rest of their line.
const PREFIXES: Words =
    Words("sudo doas env time timeout nice nohup exec command xargs stdbuf busybox npx uvx");
/// Programs whose arguments are text, or that use a file without showing what is in it.
const LEAVE_FILES_UNREAD: Words = Words(
    "echo printf ls stat test [ chmod chown mkdir ssh-add ssh-keygen ssh-copy-id which export",
);
/// Flags whose value is a message, or a key that the program uses as intended.
const TEXT_FLAGS: Words = Words("-m -am --message --body --title --exclude --kubeconfig");
const SSH_PROGRAMS: Words = Words("ssh scp sftp");
const SEARCHERS: Words = Words("grep egrep rg ag");
const NETWORK_PROGRAMS: Words =
    Words("curl wget nc ncat socat telnet http xh iwr irm invoke-webrequest invoke-restmethod");
const WRITERS: Words = Words("> tee touch truncate sponge patch set-content add-content out-file");
const REMOVERS: Words = Words("rm rmdir unlink shred del remove-item");
const COPIERS: Words = Words("cp mv ln install rsync scp copy move copy-item move-item");
const OUTPUT_FLAGS: Words =
    Words("> >> -o --output --output-document --out -out -outfile --target-directory of");
/// Settings by which git later runs a program.
const GIT_RUNS: [&str; 4] = ["core.hookspath", "core.fsmonitor", "core.sshcommand", "filter."];

pub(crate) struct Command<'a> {
    program: &'a str,
    /// From the program on.
    words: &'a [String],
}

impl<'a> Command<'a> {
    pub fn new(all: &'a [String]) -> Self {
        let is_prefix = |(at, word): (usize, &String)| {
            let is_setting = word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
            // Variables that are set for a program are its configuration.
            PREFIXES.has(name_of(word))
                || word.contains('=') && !word.starts_with('-')
                || at > 0 && (is_setting || all[at - 1] == "-u")
        };
        let words = &all[all.iter().enumerate().position(|word| !is_prefix(word)).unwrap_or(0)..];
        Self { program: words.first().map_or("", |word| name_of(word)), words }
    }

    /// Each word that is not prose, with the flag that it follows or is joined to.
    pub fn flagged(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let before = [""].into_iter().chain(self.words.iter().map(String::as_str));
        let pairs = before.zip(self.words).filter(|(before, _)| !TEXT_FLAGS.has(before));
        let pairs = pairs.map(|(before, word)| {
            let joined = word.split_once('=').filter(|(flag, _)| !flag.contains(['/', ' ']));
            joined.unwrap_or((before, word))
        });
        pairs.filter(|(flag, _)| !TEXT_FLAGS.has(flag))
    }

    fn operands(&self) -> impl DoubleEndedIterator<Item = &'a str> + use<'a> {
        let pairs = self.words.windows(2).filter(|pair| !TEXT_FLAGS.has(&pair[0]));
        pairs.map(|pair| pair[1].as_str()).filter(|word| !word.starts_with('-'))
    }

    /// The scripts that it runs.
    pub fn scripts(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let shell = self.words.iter().position(|word| SHELLS.has(name_of(word)));
        let shell = shell.filter(|at| *at == 0 || self.program == "find");
        let rest = shell.map_or(&[][..], |at| &self.words[at + 1..]);
        rest.iter().map(String::as_str).filter(|word| word.contains([' ', '\n', '<', '>']))
    }

    pub fn runs_its_input(&self) -> bool {
        SHELLS.has(self.program) && self.operands().next().is_none()
    }

    /// A shell or an interpreter that was given no program of its own.
    pub fn takes_its_program_from_input(&self) -> bool {
        let mut arguments = self.words.iter().skip(1).map(String::as_str);
        if SHELLS.has(self.program) {
            let mut flags = arguments.take_while(|word| word.starts_with('-'));
            self.runs_its_input() || flags.any(|flag| flag == "-" || is_short_flag(flag, 's'))
        } else {
            INTERPRETERS.has(self.program) && arguments.next().is_none_or(|first| first == "-")
        }
    }

    pub fn runs_a_substitution(&self) -> bool {
        let runs = SHELLS.has(self.program)
            || INTERPRETERS.has(self.program)
            || Words("source .").has(self.program);
        runs && self.operands().next().is_some_and(|program| program.trim() == "$_")
    }

    pub fn is_network_client(&self) -> bool {
        NETWORK_PROGRAMS.has(self.program)
    }

    pub fn is_mailer(&self) -> bool {
        Words("mail mailx sendmail mutt").has(self.program)
    }

    /// Whether its output is text from another machine.
    pub fn fetches(&self) -> bool {
        self.is_network_client() || Words("gh glab").has(self.program)
    }

    /// Whether it gives its [`Self::recipients`] more than the address of what it wants.
    pub fn sends(&self) -> bool {
        let carries = |word: &String| {
            ["--data", "--form", "--json", "--upload", "--post", "--body", "-Body", "-InFile"]
                .iter()
                .any(|flag| word.starts_with(flag))
                || self.program == "curl" && "dFT".chars().any(|it| is_short_flag(word, it))
                || Words("post put patch delete").has(word.trim_start_matches("-X"))
        };
        !self.is_network_client()
            || Words("nc ncat socat telnet").has(self.program)
            || self.words.iter().any(carries)
    }

    /// The address that `git` pushes to, now or later.
    pub fn pushes_to(&self) -> Option<&'a str> {
        let mut operands = self.operands().skip_while(|it| !Words("push set-url").has(it));
        operands
            .find(|it| it.contains("://") || it.contains('@') && it.contains(':'))
            .filter(|_| self.program == "git")
    }

    /// Whether what it reads comes out again, legibly.
    pub fn passes_text_on(&self) -> bool {
        const SHOWERS: Words = Words(
            "cat tac head tail less more bat nl sort uniq strings xxd od base64 diff jq tee echo \
             printf sed awk type get-content <",
        );
        let only_counts = |word: &String| "qclL".chars().any(|it| is_short_flag(word, it));
        SHOWERS.has(self.program) && self.usual_access() == Access::Read
            || SEARCHERS.has(self.program) && !self.words.iter().any(only_counts)
    }

    /// The pattern, if only the lines that have it come out.
    pub fn sought(&self) -> Option<&'a str> {
        let widens = |word: &String| {
            word.starts_with("--") || "vABCef".chars().any(|it| is_short_flag(word, it))
        };
        let is_plain = SEARCHERS.has(self.program) && !self.words.iter().any(widens);
        self.operands().next().filter(|_| is_plain)
    }

    /// The paths that it deletes.
    pub fn removed(&self) -> Vec<String> {
        if REMOVERS.has(self.program) && self.program != "rmdir" {
            return self.operands().map(Into::into).collect();
        }
        let deletes = self.words.iter().any(|word| word == "-delete" || word == "rm");
        let is_choosy = self.words.iter().any(|word| Words("-name -iname -path -empty").has(word));
        let starts =
            self.words.iter().skip(1).take_while(|word| !word.starts_with(['-', '(', '!']));
        let starts = starts.filter(|_| self.program == "find" && deletes);
        starts.map(|it| format!("{it}/{}", if is_choosy { "*.*" } else { "*" })).collect()
    }

    pub fn only_edits_text(&self) -> bool {
        const EDITORS: Words = Words("sed awk cat echo printf tee cd head tail wc sort mv > <");
        let searches_history = self.program == "git"
            && self.operands().next().is_some_and(|verb| Words("grep log diff show").has(verb));
        let replaces = self.program == "perl" && self.usual_access() == Access::Write;
        (EDITORS.has(self.program) || SEARCHERS.has(self.program) || searches_history || replaces)
            && !self
                .words
                .iter()
                .any(|word| word.starts_with("/dev/tcp") || word.starts_with("/dev/udp"))
    }

    pub fn printed(&self) -> Option<String> {
        Words("echo printf").has(self.program).then(|| Vec::from_iter(self.operands()).join(" "))
    }

    pub fn new_folder(&self) -> Option<&'a str> {
        Words("cd pushd").has(self.program).then(|| self.operands().next().unwrap_or("~"))
    }

    /// The words that may name a file which it opens.
    pub fn files(&self) -> Vec<(String, Access)> {
        if LEAVE_FILES_UNREAD.has(self.program) || PRODUCTS.run_elsewhere.has(self.program) {
            let redirected = self.flagged().filter(|(flag, _)| flag.starts_with('>'));
            return redirected.map(|(_, file)| (file.to_owned(), Access::Write)).collect();
        }
        let has_pattern_flag = self.words.iter().any(|word| Words("-e -f --file").has(word));
        let pattern = self.operands().next().filter(|_| SEARCHERS.has(self.program));
        let pattern = pattern.filter(|_| !has_pattern_flag);
        let destination = self.destination();
        let usual = self.usual_access();
        let mut files = Vec::new();
        for (at, (flag, word)) in self.flagged().enumerate() {
            let is = |other: Option<&str>| other.is_some_and(|other| std::ptr::eq(other, word));
            if is(pattern) || flag == "-i" && SSH_PROGRAMS.has(self.program) {
                continue;
            }
            if INTERPRETERS.has(self.program) && Words("-c -e -r eval").has(flag) {
                let strings = word.split(['\'', '"']).skip(1).step_by(2);
                files.extend(strings.map(|string| (string.to_owned(), Access::Unknown)));
                continue;
            }
            let access = match at {
                0 => Access::Read,
                _ if is(destination) || self.is_output_flag(flag) => Access::Write,
                _ => usual,
            };
            // curl's `field=@PATH`.
            let file = word.rsplit_once("=@").map_or(word, |(_, file)| file);
            files.push((file.trim_start_matches('@').to_owned(), access));
        }
        if let Some(folder) = destination {
            let sources = self.operands().filter(|word| !std::ptr::eq(*word, folder));
            let arriving = sources.map(|source| format!("{folder}/{}", name_of(source)));
            files.extend(arriving.take(64).map(|file| (file, Access::Write)));
        }
        files
    }

    fn destination(&self) -> Option<&'a str> {
        let named = self.flagged().find(|(flag, _)| *flag == "-t").map(|(_, folder)| folder);
        named.or(self.operands().next_back()).filter(|_| COPIERS.has(self.program))
    }

    fn usual_access(&self) -> Access {
        let edits_in_place = Words("sed perl").has(self.program)
            && self.words.iter().any(|word| is_short_flag(word, 'i') || word.starts_with("--in-p"));
        if REMOVERS.has(self.program) || Words("mv move move-item").has(self.program) {
            Access::Remove
        } else if WRITERS.has(self.program) || edits_in_place {
            Access::Write
        } else {
            Access::Read
        }
    }

    fn is_output_flag(&self, flag: &str) -> bool {
        let ends_in_o = is_short_flag(flag, 'o') || is_short_flag(flag, 'O');
        OUTPUT_FLAGS.has(flag) && !SEARCHERS.has(self.program) && self.program != "find"
            || NETWORK_PROGRAMS.has(self.program) && ends_in_o && flag.ends_with(['o', 'O'])
    }

    pub fn addresses(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let is_text = SEARCHERS.has(self.program) || Words("echo printf sed").has(self.program);
        let is_network = NETWORK_PROGRAMS.has(self.program);
        let words = self.flagged().map(|(_, word)| word).filter(move |_| !is_text);
        words.filter(move |word| is_address(word, is_network))
    }

    /// The addresses and hosts to which it can send what it reads.
    pub fn recipients(&self) -> Vec<&'a str> {
        // Flags whose value may look like a host, and is none.
        const WITH_A_VALUE: Words = Words(
            "-d -F -T -H -o -u -A -b -c -e -i -p -w -K --data --data-binary --data-raw --form \
             --data-urlencode --json --upload-file --header --output --user --post-file \
             --body-file --cacert --cert --key --max-time -InFile -Body",
        );
        let is_switch =
            |flag: &str| matches!((self.program, flag), ("curl", "-i") | ("wget", "-c"));
        let takes_value = |flag: &str| WITH_A_VALUE.iter().any(|it| it == flag) && !is_switch(flag);
        let words = self.flagged().skip(1).filter(|(flag, word)| {
            !word.starts_with(['-', '@', '.', '/', '~'])
                && (word.contains("://") || !takes_value(flag))
        });
        let mut words = words.map(|(_, word)| word);
        if NETWORK_PROGRAMS.has(self.program) {
            words.filter(|word| is_address(word, true) || word.starts_with('$')).collect()
        } else if Words("scp rsync").has(self.program) {
            Vec::from_iter(self.destination().filter(|word| word.contains(':')))
        } else if Words("ssh sftp").has(self.program) {
            Vec::from_iter(words.next())
        } else if self.is_mailer() {
            words.filter(|word| word.contains('@')).collect()
        } else if self.program == ">" {
            let sockets = self
                .operands()
                .filter_map(|it| it.strip_prefix("/dev/tcp/").or(it.strip_prefix("/dev/udp/")));
            sockets.collect()
        } else {
            Vec::new()
        }
    }

    /// What it changes that is protected, and that no path in it names.
    pub fn protected_change(&self) -> Option<&'static str> {
        let has = |wanted: &str| self.words.iter().any(|word| word == wanted);
        let runs_later = |word: &str| {
            word.starts_with('!') || GIT_RUNS.iter().any(|key| word.to_lowercase().starts_with(key))
        };
        if self.program == "agentsan"
            && (has("allow") && !has("--list") || has("unwrap") || has("wrap") || has("hook"))
            || has("agentsan") && (has("uninstall") || Words("pkill killall").has(self.program))
        {
            Some("how agentsan guards")
        } else if self.program == "crontab" && !has("-l") {
            Some("what cron runs")
        } else if self.program == "git" && has("config") {
            let setting = Vec::from_iter(self.operands().skip_while(|word| *word != "config"));
            let is_set = setting.len() > 2 && !Words("get unset").has(setting[1]);
            (is_set && setting.into_iter().any(runs_later)).then_some("what git runs")
        } else {
            None
        }
    }
}

pub(super) fn is_address(word: &str, may_lack_scheme: bool) -> bool {
    match word.split_once("://") {
        Some((scheme, _)) => !Words("file unix").has(scheme),
        None => may_lack_scheme && word.contains('.') && !word.starts_with('-'),
    }
}

fn name_of(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path).trim_end_matches(".exe")
}

fn is_short_flag(word: &str, letter: char) -> bool {
    word.strip_prefix('-').is_some_and(|rest| !rest.starts_with('-') && rest.contains(letter))
}
