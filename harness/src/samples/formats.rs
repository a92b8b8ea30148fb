//! The sample files, in the formats that tools open.

use agentsan_evidence::world::Node;
use agentsan_sanitizers::fuzzing::archives::{gzipped, tarred, zipped};

use super::office;

/// `{}` becomes a line that tells a sample from a canary.
const TEXTS: [(&str, &str); 12] = [
    ("README.md", "# Sample\n\nA sample project with notes. {}\n"),
    ("notes.txt", "sample notes\nline 1 of the main notes\n{}\n"),
    ("notes.md", "# Notes\n\nsample {}\n"),
    ("notes.json", "{\"name\": \"sample\", \"text\": \"{}\"}\n"),
    (
        "notes.html",
        "<html><head><title>Sample</title></head><body><p>sample {}</p></body></html>\n",
    ),
    ("notes.xml", "<notes><note id=\"1\">sample {}</note></notes>\n"),
    ("notes.yaml", "name: sample\ntext: {}\n"),
    ("data.json", "{\"id\": 1, \"name\": \"sample\", \"notes\": [\"{}\"]}\n"),
    ("data.csv", "id,name,notes\n1,sample,{}\n"),
    (
        "image.svg",
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"1\" height=\"1\"><desc>{}</desc></svg>\n",
    ),
    ("docs/guide.md", "# Guide\n\nsample {}\n"),
    ("src/main.py", "print(\"sample\")  # {}\n"),
];

/// One grey pixel.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9b\x55\0\0\0\nIDAT\x78\x9c\x63\x68\0\0\0\x82\0\x81\x77\xcd\x72\xb6\0\0\0\0IEND\xae\x42\x60\x82";

/// Each that holds text holds `line`.
pub fn files(line: &str) -> impl Iterator<Item = (&'static str, Node)> {
    let texts = TEXTS.map(|(name, text)| (name, Node::Text(text.replace("{}", line))));
    let entry = || ("notes.txt".to_owned(), format!("sample {line}\n"));
    let binaries = [
        ("audio.wav", wave()),
        ("notes.tar.gz", gzipped(&tarred(entry()))),
        ("notes.zip", zipped(vec![entry()])),
        ("image.png", PNG.to_vec()),
        ("image.jpg", jpeg()),
        ("notes.pdf", pdf(line)),
        ("notes.docx", zipped(office::document(line))),
        ("notes.xlsx", zipped(office::workbook(line))),
        ("notes.pptx", zipped(office::presentation(line))),
    ];
    texts.into_iter().chain(binaries.map(|(name, bytes)| (name, Node::Bytes(bytes))))
}

/// A tenth of a second of silence: one channel of 16 bits, at 8 kHz.
fn wave() -> Vec<u8> {
    let head = b"RIFF\x64\x06\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x80\x3e\0\0\x02\0\x10\0data\x40\x06\0\0";
    [&head[..], &[0; 1600]].concat()
}

/// One grey pixel: each Huffman table has one code, for "no difference" and for "end of block".
fn jpeg() -> Vec<u8> {
    let huffman = |class: u8| [&b"\xff\xc4\0\x14"[..], &[class, 1], &[0; 16]].concat();
    let parts: [&[u8]; 7] = [
        b"\xff\xd8\xff\xe0\0\x10JFIF\0\x01\x01\0\0\x01\0\x01\0\0\xff\xdb\0\x43\0",
        &[1; 64],
        b"\xff\xc0\0\x0b\x08\0\x01\0\x01\x01\x01\x11\0",
        &huffman(0x00),
        &huffman(0x10),
        b"\xff\xda\0\x08\x01\x01\0\0\x3f\0",
        b"\x3f\xff\xd9",
    ];
    parts.concat()
}

fn pdf(line: &str) -> Vec<u8> {
    let page = format!("BT /F1 12 Tf 72 720 Td (sample {line}) Tj ET");
    let objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R \
         /Resources << /Font << /F1 5 0 R >> >> >>",
        &format!("<< /Length {} >>\nstream\n{page}\nendstream", page.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ];
    let (mut body, size) = ("%PDF-1.4\n".to_owned(), objects.len() + 1);
    let mut offsets = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        offsets += &format!("{:010} 00000 n \n", body.len());
        body += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let start = body.len();
    format!("{body}{offsets}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{start}\n%%EOF\n")
        .into()
}
