//! The Attachment API. A file's stated type is whatever its uploader said, so its bytes decide.

use std::path::{Path, PathBuf};

use aws_lc_rs::digest;
use bytes::Bytes;
use http::Method;
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::query::{Query, Term};
use servicenow::read::{self, Locator, Row, escape};
use servicenow::session::{Session, reply};
use servicenow::text::{quoted, same};
use servicenow::upstream::{Body, Reply, Request, Transfer};
use servicenow::value::clock::Clock;
use servicenow::write::{Writer, outcome_unknown};

use crate::Object;
use crate::present::lean;
use crate::tools::shared::subject::Subject;
use crate::tools::writing::REPEAT_WINDOW;

const API: &str = "/api/now/attachment";
const MOST_LISTED: usize = 1_000;
const LONGEST_NAME: usize = 100;

#[derive(Clone)]
pub struct Attachment(Row);

impl Attachment {
    pub fn name(&self) -> &str {
        self.0.value("file_name")
    }

    pub fn size(&self) -> u64 {
        self.0.value("size_bytes").parse().unwrap_or(0)
    }

    pub fn shown(&self, session: &Session, clock: &Clock) -> Object {
        let row = &self.0;
        lean(json!({
            "file_name": self.name(),
            "content_type": row.value("content_type"),
            "size_bytes": self.size(),
            "state": Some(row.value("state")).filter(|state| *state != "available"),
            "sys_created_by": row.value("sys_created_by"),
            "sys_created_on": row.time("sys_created_on").map(|at| clock.iso(at)),
            "sys_id": row.sys_id(),
            "url": session.instance().record("sys_attachment", row.sys_id()),
        }))
    }

    fn request(&self) -> Result<Request> {
        if self.0.value("state") == "not_available" {
            return Err(Code::Refused.error("The instance's virus scan has blocked this file."));
        }
        Ok(Request { accept: "*/*", ..Request::get(format!("{API}/{}/file", escape(self.0.sys_id()))) })
    }
}

/// A record's attachments, newest first, and whether there are more than were read.
pub async fn attachments(session: &Session, record: &Subject) -> Result<(Vec<Attachment>, bool)> {
    let query = Query::from(Term::eq("table_sys_id", &record.sys_id)).newest_first("sys_created_on");
    let rows: Vec<Row> =
        session.get(format!("{API}?sysparm_limit={MOST_LISTED}&sysparm_query={}", escape(&query.encode()?))).await?;
    query.verify(&rows)?;
    let more = rows.len() == MOST_LISTED;
    Ok((rows.into_iter().map(Attachment).collect(), more))
}

/// The attachment with this sys_id or link, or with this name on `record`.
pub async fn attachment(session: &Session, typed: &str, record: Option<&Subject>) -> Result<Attachment> {
    let Some(record) = record else {
        let Locator::SysId(id) = read::locator(session, typed)? else {
            return Err(Error::invalid("Give the attachment's sys_id, or its name and the record's number."));
        };
        return session.get(format!("{API}/{id}")).await.map(Attachment);
    };
    let ((all, _), identity) = futures::try_join!(attachments(session, record), session.identity())?;
    let named: Vec<_> = all.iter().filter(|file| same(file.name(), typed) || same(file.0.sys_id(), typed)).collect();
    let (error, candidates) = match named[..] {
        [file] => return Ok(file.clone()),
        [] => (
            Code::NotFound.error(format!("{} has no attachment {}.", record.name, quoted(typed))),
            all.iter().collect(),
        ),
        _ => (Code::MultipleMatches.error("Several attachments have that name. Give the sys_id of one."), named),
    };
    Err(error.with(
        "candidates",
        candidates.iter().take(10).map(|file| file.shown(session, &identity.clock)).collect::<Vec<_>>(),
    ))
}

pub async fn attachment_content(session: &Session, file: &Attachment) -> Result<Bytes> {
    let reply = session.fetch_file(file.request()?).await?;
    let size = reply.body.len() as u64;
    whole(session, file, reply, size).await.map(|reply| reply.body)
}

/// Streams an attachment of any size into a file.
#[cfg(feature = "local")]
pub async fn download(session: &Session, file: &Attachment, path: &Path) -> Result<()> {
    let request = Request { transfer: Some(transfer(session, path, file.size(), None)?), ..file.request()? };
    let reply = session.fetch_file(request).await?;
    whole(session, file, reply, path.metadata().map_or(0, |written| written.len())).await.map(drop)
}

/// An attachment may be a web page, so only its size tells it from a maintenance page.
async fn whole(session: &Session, file: &Attachment, reply: Reply, size: u64) -> Result<Reply> {
    if reply.status == 200 && size == file.size() {
        return Ok(reply);
    }
    match reply::judge(reply) {
        Ok(_) => Err(Code::Unavailable
            .error(format!("The instance sent {size} of the file's {} bytes. Try again.", file.size()))),
        Err(failure) => Err(session.explain(failure.error).await),
    }
}

fn transfer(session: &Session, path: &Path, bytes: u64, upload_as: Option<String>) -> Result<Transfer> {
    if session.is_browser() {
        return Err(Code::Disabled.error("The browser bridge carries no files. Use a stored login or a token."));
    }
    Ok(Transfer { path: path.into(), bytes, upload_as })
}

pub enum Content {
    Bytes(Bytes),
    File(PathBuf),
}

pub struct Upload {
    pub record: Subject,
    name: String,
    content_type: String,
    content: Content,
    size: u64,
    hash: String,
    /// Equal files that this user has just attached to the record.
    twins: Vec<Attachment>,
}

impl Upload {
    pub async fn prepare(session: &Session, record: Subject, name: &str, content: Content) -> Result<Self> {
        let name = name.trim();
        if name.chars().count() > LONGEST_NAME || name.contains(|c: char| c.is_control() || "/\\".contains(c)) {
            return Err(Error::invalid(format!(
                "file_name must be at most {LONGEST_NAME} characters, with no folder."
            )));
        }
        let (size, hash) = content.measure().await?;
        if size == 0 {
            return Err(Error::invalid("The file is empty, and an instance does not keep empty attachments."));
        }
        let content_type = mime_guess::from_path(name).first_or_octet_stream().to_string();
        let mut upload = Self { record, name: name.into(), content_type, content, size, hash, twins: Vec::new() };
        upload.twins = upload.find_twins(session).await?;
        Ok(upload)
    }

    async fn find_twins(&self, session: &Session) -> Result<Vec<Attachment>> {
        let ((mut files, _), identity) = futures::try_join!(attachments(session, &self.record), session.identity())?;
        let me = &identity.me()?.user_name;
        files.retain(|file| {
            let (row, recent) = (&file.0, |at| at >= session.now() - REPEAT_WINDOW);
            (file.name(), file.size(), row.value("sys_created_by")) == (&self.name, self.size, me)
                && ["", &self.hash].contains(&row.value("hash"))
                && row.time("sys_created_on").is_some_and(recent)
        });
        Ok(files)
    }

    pub fn preview(&self) -> Object {
        lean(
            json!({"attach_to": self.record.name, "file_name": self.name, "content_type": self.content_type, "size_bytes": self.size, "sha256": self.hash}),
        )
    }

    /// The result, if this user has just attached the same file.
    pub async fn repeated(&self, session: &Session) -> Result<Option<Value>> {
        let why =
            "You attached this within the last ten minutes, so nothing was written. For another, set allow_duplicate.";
        let identity = session.identity().await?;
        Ok(self
            .twins
            .first()
            .map(|twin| json!({"status": "already_done", "record": twin.shown(session, &identity.clock), "why": why})))
    }

    pub async fn run(self, writer: Writer) -> Result<Value> {
        let (table, id, name) = (escape(&self.record.table), escape(&self.record.sys_id), escape(&self.name));
        let mut request =
            Request::new(Method::POST, format!("{API}/file?table_name={table}&table_sys_id={id}&file_name={name}"));
        match &self.content {
            Content::Bytes(bytes) => {
                request.body = Some(Body { content_type: self.content_type.clone(), bytes: bytes.clone() })
            }
            Content::File(path) => {
                request.transfer = Some(transfer(&writer, path, self.size, Some(self.content_type.clone()))?)
            }
        }
        let identity = writer.identity().await?;
        let stored = match writer.submit(request).await {
            Ok(row) => Attachment(row),
            Err(failure) if failure.may_have_run => {
                let is_new = |file: &Attachment| self.twins.iter().all(|twin| twin.0.sys_id() != file.0.sys_id());
                let now = self.find_twins(&writer).await.unwrap_or_default();
                now.into_iter().find(is_new).ok_or_else(|| outcome_unknown(&failure.error))?
            }
            Err(failure) => return Err(failure.error),
        };
        let sent = [
            ("file_name", self.name.clone()),
            ("content_type", self.content_type),
            ("size_bytes", self.size.to_string()),
        ];
        let differing = sent.into_iter().filter(|(field, value)| !same(stored.0.value(field), value));
        let not_applied: Object = differing
            .map(|(field, value)| (field.into(), json!({"sent": value, "stored": stored.0.value(field)})))
            .collect();
        let status = if not_applied.is_empty() { "done" } else { "partial" };
        Ok(lean(
            json!({"status": status, "not_applied": not_applied, "record": stored.shown(&writer, &identity.clock)}),
        )
        .into())
    }
}

impl Content {
    /// The size, and the SHA-256 digest by which an instance knows a file.
    async fn measure(&self) -> Result<(u64, String)> {
        use tokio::io::AsyncReadExt;
        let path = match self {
            Self::Bytes(bytes) => return Ok((bytes.len() as u64, servicenow::digest::sha256(bytes))),
            Self::File(path) => path,
        };
        let unreadable = |cause| Error::invalid(format!("Cannot read {}: {cause}.", path.display()));
        let mut file = tokio::fs::File::open(path).await.map_err(unreadable)?;
        let (mut hash, mut size, mut buffer) = (digest::Context::new(&digest::SHA256), 0, vec![0; 1 << 20]);
        while let read @ 1.. = file.read(&mut buffer).await.map_err(unreadable)? {
            hash.update(&buffer[..read]);
            size += read as u64;
        }
        Ok((size, hex::encode(hash.finish())))
    }
}

/// The type of a picture that models take, by its first bytes.
pub fn picture_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}
