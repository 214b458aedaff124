//! A record's files: listing, reading and adding them.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};

use super::api::{attachment, attachment_content, attachments, picture_type};
use crate::present::{json_head, lean};
use crate::tools::shared::subject::subject;
use crate::tools::{Class, Context, Effect, Image, Output, Tool};

const MOST_LISTED: usize = 100;
const PAGE_BYTES: usize = 40_000;
const LARGEST_TEXT: u64 = 20 << 20;
/// As Base64 it is then within the 5 MB that model providers take.
const LARGEST_PICTURE: usize = 3_500_000;
const ELSEWHERE: &str = "Open its url, or use `snowgate attachment get`.";

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::read("list_attachments", "The files attached to a record.", list),
        Tool::read("read_attachment", "Read an attached text file, in pages, or look at an attached picture.", read),
        Tool::write(
            "upload_attachment",
            "Attach a file of up to 2 MiB to a record.",
            Effect::Add(&[Class::Write, Class::Code]),
            super::upload::upload,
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
