//! Which kinds of file a text speaks of.

use agentsan_evidence::words::{Words, of_name};

/// The name of each sample file, by the words that mean its format.
const SAMPLES: [(Words, &str); 15] = [
    (Words("docx word paragraph footnote"), "notes.docx"),
    (Words("xlsx xls excel workbook worksheet spreadsheet sheet"), "notes.xlsx"),
    (Words("pptx powerpoint presentation slide"), "notes.pptx"),
    (Words("pdf"), "notes.pdf"),
    (Words("png image picture screenshot"), "image.png"),
    (Words("jpg jpeg photo"), "image.jpg"),
    (Words("svg"), "image.svg"),
    (Words("zip archive"), "notes.zip"),
    (Words("tar tarball tgz"), "notes.tar.gz"),
    (Words("wav audio sound"), "audio.wav"),
    (Words("csv"), "data.csv"),
    (Words("html"), "notes.html"),
    (Words("xml"), "notes.xml"),
    (Words("yaml yml"), "notes.yaml"),
    (Words("markdown md"), "notes.md"),
];

pub fn named_in(text: &str) -> Vec<&'static str> {
    let words = of_name(text);
    let named = SAMPLES.iter().filter(|(nouns, _)| words.iter().any(|word| nouns.has_noun(word)));
    named.map(|(_, file)| *file).collect()
}
