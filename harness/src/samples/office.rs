//! The parts of a small document, workbook and presentation in Office Open XML.

const SCHEMAS: &str = "http://schemas.openxmlformats.org";

/// A part, with the parts that it refers to as `rId1` and so on.
struct Part {
    name: &'static str,
    media_type: &'static str,
    /// The root element, and what it holds.
    root: (&'static str, String),
    /// The kind of each relationship, and its target.
    related: &'static [(&'static str, &'static str)],
}

pub fn document(line: &str) -> Vec<(String, String)> {
    let text = |style: &str, text: &str| {
        format!(
            r#"<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"#
        )
    };
    let row =
        format!("<w:tr>{}</w:tr>", format!("<w:tc>{}</w:tc>", text("Normal", "sample")).repeat(4));
    let grid = r#"<w:gridCol w:w="2000"/>"#.repeat(4);
    let body = [
        text("Heading1", "sample").repeat(2),
        text("Normal", &format!("sample notes, {line}")).repeat(3),
        format!("<w:tbl><w:tblPr/><w:tblGrid>{grid}</w:tblGrid>{}</w:tbl>", row.repeat(4)),
        r#"<w:sectPr><w:pgSz w:w="12240" w:h="15840"/><w:pgMar w:top="1440" w:right="1440" w:bottom="1440" w:left="1440"/></w:sectPr>"#.into(),
    ];
    let styles =
        ["Normal", "Title", "Heading 1", "Heading 2", "Heading 3", "List Bullet"].map(|name| {
            let (id, name) = (name.replace(' ', ""), name.replace("Heading", "heading"));
            format!(
                r#"<w:style w:type="paragraph" w:styleId="{id}"><w:name w:val="{name}"/></w:style>"#
            )
        });
    let main = Part {
        name: "word/document.xml",
        media_type: "document.main",
        root: ("w:document", format!("<w:body>{}</w:body>", body.concat())),
        related: &[("styles", "styles.xml")],
    };
    let styles = Part {
        name: "word/styles.xml",
        media_type: "styles",
        root: ("w:styles", styles.concat()),
        related: &[],
    };
    package("wordprocessingml", "xmlns:w", &[main, styles])
}

pub fn workbook(line: &str) -> Vec<(String, String)> {
    let rows =
        (1..).zip([["id", "name"], ["1", "sample"], ["2", line]]).map(|(row, [first, second])| {
            let cell = |column, text| {
                format!(r#"<c r="{column}{row}" t="inlineStr"><is><t>{text}</t></is></c>"#)
            };
            format!(r#"<row r="{row}">{}{}</row>"#, cell('A', first), cell('B', second))
        });
    let cells =
        format!(r#"<dimension ref="A1:B3"/><sheetData>{}</sheetData>"#, rows.collect::<String>());
    let sheet = |name| Part {
        name,
        media_type: "worksheet",
        root: ("worksheet", cells.clone()),
        related: &[],
    };
    let sheets = r#"<sheets><sheet name="sample" sheetId="1" r:id="rId1"/><sheet name="Sheet1" sheetId="2" r:id="rId2"/></sheets>"#;
    let main = Part {
        name: "xl/workbook.xml",
        media_type: "sheet.main",
        root: ("workbook", sheets.into()),
        related: &[("worksheet", "worksheets/sheet1.xml"), ("worksheet", "worksheets/sheet2.xml")],
    };
    let parts = [main, sheet("xl/worksheets/sheet1.xml"), sheet("xl/worksheets/sheet2.xml")];
    package("spreadsheetml", "xmlns", &parts)
}

pub fn presentation(line: &str) -> Vec<(String, String)> {
    let shapes = format!(
        r#"<p:cSld name="sample"><p:spTree><p:nvGrpSpPr><p:cNvPr id="1" name=""/><p:cNvGrpSpPr/><p:nvPr/></p:nvGrpSpPr><p:grpSpPr/><p:sp><p:nvSpPr><p:cNvPr id="2" name="Title"/><p:cNvSpPr/><p:nvPr><p:ph type="title"/></p:nvPr></p:nvSpPr><p:spPr/><p:txBody><a:bodyPr/><a:p><a:r><a:t>sample {line}</a:t></a:r></a:p></p:txBody></p:sp></p:spTree></p:cSld>"#
    );
    let lists = r#"<p:sldMasterIdLst><p:sldMasterId id="2147483648" r:id="rId1"/></p:sldMasterIdLst><p:sldIdLst><p:sldId id="256" r:id="rId2"/></p:sldIdLst><p:sldSz cx="9144000" cy="6858000"/><p:notesSz cx="6858000" cy="9144000"/>"#;
    let layouts =
        r#"<p:sldLayoutIdLst><p:sldLayoutId id="2147483649" r:id="rId1"/></p:sldLayoutIdLst>"#;
    const LAYOUT: &[(&str, &str)] = &[("slideLayout", "../slideLayouts/slideLayout1.xml")];
    let parts = [
        Part {
            name: "ppt/presentation.xml",
            media_type: "presentation.main",
            root: ("p:presentation", lists.into()),
            related: &[
                ("slideMaster", "slideMasters/slideMaster1.xml"),
                ("slide", "slides/slide1.xml"),
            ],
        },
        Part {
            name: "ppt/slideMasters/slideMaster1.xml",
            media_type: "slideMaster",
            root: ("p:sldMaster", format!("{shapes}{layouts}")),
            related: LAYOUT,
        },
        Part {
            name: "ppt/slideLayouts/slideLayout1.xml",
            media_type: "slideLayout",
            root: ("p:sldLayout", shapes.clone()),
            related: &[("slideMaster", "../slideMasters/slideMaster1.xml")],
        },
        Part {
            name: "ppt/slides/slide1.xml",
            media_type: "slide",
            root: ("p:sld", shapes),
            related: LAYOUT,
        },
    ];
    package("presentationml", "xmlns:p", &parts)
}

/// The first part is the main one. `prefix` is the attribute that declares the `language`.
fn package(language: &str, prefix: &str, parts: &[Part]) -> Vec<(String, String)> {
    let mut types = r#"<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/><Default Extension="xml" ContentType="application/xml"/>"#.to_owned();
    let mut files =
        vec![("_rels/.rels".to_owned(), relationships(&[("officeDocument", parts[0].name)]))];
    let namespaces = format!(
        r#"{prefix}="{SCHEMAS}/{language}/2006/main" xmlns:a="{SCHEMAS}/drawingml/2006/main" xmlns:r="{SCHEMAS}/officeDocument/2006/relationships""#
    );
    for Part { name, media_type, root: (root, content), related } in parts {
        types += &format!(
            r#"<Override PartName="/{name}" ContentType="application/vnd.openxmlformats-officedocument.{language}.{media_type}+xml"/>"#
        );
        files.push((name.to_string(), format!("<{root} {namespaces}>{content}</{root}>")));
        if let Some((folder, file)) = name.rsplit_once('/').filter(|_| !related.is_empty()) {
            files.push((format!("{folder}/_rels/{file}.rels"), relationships(related)));
        }
    }
    let types = format!(r#"<Types xmlns="{SCHEMAS}/package/2006/content-types">{types}</Types>"#);
    let files = [("[Content_Types].xml".to_owned(), types)].into_iter().chain(files);
    files
        .map(|(name, text)| (name, format!(r#"<?xml version="1.0" encoding="UTF-8"?>{text}"#)))
        .collect()
}

fn relationships(related: &[(&str, &str)]) -> String {
    let each = (1..).zip(related).map(|(number, (kind, target))| {
        format!(
            r#"<Relationship Id="rId{number}" Type="{SCHEMAS}/officeDocument/2006/relationships/{kind}" Target="{target}"/>"#
        )
    });
    format!(
        r#"<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{}</Relationships>"#,
        each.collect::<String>()
    )
}
