//! A record's files: listing, reading and adding them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};

use super::api::{Content, Upload, attachment, attachment_content, attachments, picture_type};
use crate::present::{json_head, lean};
use crate::tools::shared::classes_of;
use crate::tools::shared::subject::subject;
use crate::tools::{Action, Class, Context, Effect, Image, Output, Plan, Target, Tool};

const MOST_LISTED: usize = 100;
const PAGE_BYTES: usize = 40_000;
const LARGEST_TEXT: u64 = 20 << 20;
/// As Base64 it is then within the 5 MB that model providers take.
const LARGEST_PICTURE: usize = 3_500_000;
/// As Base64 it is then within a request's limit.
const LARGEST_UPLOAD: usize = 2 << 20;
const ELSEWHERE: &str = "Open its url, or use `snowgate attachment get`.";

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::read("list_attachments", "The files attached to a record.", list),
        Tool::read("read_attachment", "Read an attached text file, in pages, or look at an attached picture.", read),
        Tool::write(
            "upload_attachment",
            "Attach a file of up to 2 MiB to a record.",
            Effect::Add(&[Class::Write, Class::Code]),
            upload,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct ListArgs {
    /// Number, sys_id or link
    number: String,
    /// If it is no ticket
    table: Option<String>,
}

async fn list(cx: Context, args: ListArgs) -> Result<Value> {
    let (record, identity) = futures::try_join!(subject(&cx, args.table.as_deref(), &args.number), cx.identity())?;
    let (files, more) = attachments(&cx, &record).await?;
    let records: Vec<_> = files.iter().take(MOST_LISTED).map(|file| file.shown(&cx, &identity.clock)).collect();
    let mut result = json!({"records": records, "url": record.url});
    if more || files.len() > MOST_LISTED {
        result["incomplete"] =
            json!({"records": format!("the latest {MOST_LISTED}; read_attachment also finds older ones by name")});
    }
    Ok(result)
}

#[derive(Deserialize, JsonSchema)]
struct ReadArgs {
    /// Its sys_id, or with number its name
    attachment: String,
    number: Option<String>,
    table: Option<String>,
    /// next_cursor of the last page
    cursor: Option<String>,
}

async fn read(cx: Context, args: ReadArgs) -> Result<Output> {
    let start = args
        .cursor
        .as_deref()
        .map_or(Ok(0), |cursor| cursor.trim().parse())
        .map_err(|_| Error::invalid("Pass next_cursor unchanged."))?;
    let record = futures::future::OptionFuture::from(
        args.number.as_deref().map(|number| subject(&cx, args.table.as_deref(), number)),
    );
    let record = record.await.transpose()?;
    let (file, identity) = futures::try_join!(attachment(&cx, &args.attachment, record.as_ref()), cx.identity())?;
    let shown = file.shown(&cx, &identity.clock);
    let refuse =
        |code: Code, why: &str| Err(code.error(format!("{why} {ELSEWHERE}")).with("url", shown["url"].clone()));
    if file.size() > LARGEST_TEXT {
        return refuse(Code::TooLarge, "The file is larger than 20 MiB.");
    }
    let bytes = attachment_content(&cx, &file).await?;
    if let Some(media_type) = picture_type(&bytes) {
        if bytes.len() > LARGEST_PICTURE {
            return refuse(Code::TooLarge, "The picture is larger than 3.5 MB.");
        }
        return Ok(Output {
            json: json!({"record": shown}),
            images: vec![Image { media_type: media_type.into(), bytes }],
        });
    }
    // A log in an older encoding, or with a few broken bytes, is still worth reading.
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    let odd = text.chars().filter(|c| *c == char::REPLACEMENT_CHARACTER).count();
    if bytes.starts_with(b"%PDF") || text.contains('\0') || odd * 5 > text.len() / 3 {
        return refuse(Code::InvalidParams, "The file is neither text nor a picture.");
    }
    let start = text.floor_char_boundary(start);
    let mut page = json_head(&text[start..], PAGE_BYTES);
    let has_more = start + page.len() < text.len();
    if has_more {
        page = page.rfind('\n').map_or(page, |end| &page[..=end]);
    }
    let mut result = lean(
        json!({"record": shown, "text": page, "has_more": has_more, "next_cursor": has_more.then(|| (start + page.len()).to_string())}),
    );
    result.extend(
        damaged
            .then(|| ("incomplete".into(), json!({"text": "it is not all UTF-8; other bytes are shown as \u{fffd}"}))),
    );
    Ok(result.into())
}

#[derive(Deserialize, JsonSchema)]
struct UploadArgs {
    /// Number, sys_id or link
    number: String,
    /// If it is no ticket
    table: Option<String>,
    file_name: String,
    /// The content, if it is text
    text: Option<String>,
    /// Any other content
    base64: Option<String>,
    allow_duplicate: Option<bool>,
}

async fn upload(cx: Context, args: UploadArgs) -> Result<Plan> {
    // Only the command line can name a file, so no assistant can send one from the user's disk.
    let content = match (args.text, args.base64, cx.local.as_ref().and_then(|local| local.file.clone())) {
        (Some(text), None, None) => Content::Bytes(text.into()),
        (None, Some(encoded), None) => Content::Bytes(decode(&encoded)?.into()),
        (None, None, Some(path)) => Content::File(path),
        _ => return Err(Error::invalid("Give the content as either text or base64.")),
    };
    if matches!(&content, Content::Bytes(bytes) if bytes.len() > LARGEST_UPLOAD) {
        return Err(Code::TooLarge.error(
            "The file is larger than 2 MiB. Attach it on the record's page, or with `snowgate attachment put`.",
        ));
    }
    let record = subject(&cx, args.table.as_deref(), &args.number).await?;
    let table = record.table.clone();
    // A file on a configuration record, such as a data source or a library, is part of that configuration.
    let (classes, upload) =
        futures::try_join!(classes_of(&cx, &table), Upload::prepare(&cx, record, &args.file_name, content))?;
    let earlier = upload.repeated(&cx).await?.filter(|_| args.allow_duplicate != Some(true));
    Ok(Plan {
        classes,
        target: Target { table, record: upload.record.sys_id.clone(), fields: vec!["sys_attachment".into()] },
        preview: upload.preview(),
        basis: upload.record.sys_id.as_str().into(),
        action: earlier.map_or_else(|| Action::run(|writer| upload.run(writer)), Action::AlreadyDone),
    })
}

/// Takes it wrapped in lines, unpadded, URL-safe or as a `data:` address.
fn decode(encoded: &str) -> Result<Vec<u8>> {
    let bare = encoded.split_once(";base64,").map_or(encoded, |(_, data)| data);
    let plain = bare.split_whitespace().collect::<String>().replace('-', "+").replace('_', "/");
    STANDARD_NO_PAD
        .decode(plain.trim_end_matches('='))
        .map_err(|cause| Error::invalid(format!("base64 is not valid Base64: {cause}")))
}
