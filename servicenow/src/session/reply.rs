//! What a reply really means. A 200 may be a hibernation page or half a list, and a 202 was thrown away.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Code, Error, Result};
use crate::text::brief;
use crate::upstream::{Failure, Reply};

#[derive(Deserialize)]
struct Envelope<T> {
    result: Option<T>,
    error: Option<Complaint>,
}

#[derive(Default, Deserialize)]
struct Complaint {
    message: Option<String>,
    detail: Option<String>,
}

const CANCELLED: &str = "Transaction cancelled";

/// The `result` of a reply that [`judge`] has passed.
pub fn result<T: DeserializeOwned>(reply: &Reply) -> Result<T> {
    // Checking the encoding once for the whole body is faster than once for each string.
    match serde_json::from_str::<Envelope<T>>(std::str::from_utf8(&reply.body).unwrap_or_default()) {
        Ok(Envelope { result: Some(result), error: None }) => Ok(result),
        _ if says(reply, CANCELLED) => Err(cancelled()),
        Ok(Envelope { error: Some(complaint), .. }) => {
            Err(Code::Unavailable.error(format!("The instance reported a failure: {}", complaint.text())))
        }
        _ => Err(Code::Unavailable.error("The instance's reply was cut short or not what its API sends. Try again.")),
    }
}

/// Passes a success, and turns anything else into an error that names its cause.
pub fn judge(reply: Reply) -> Result<Reply, Failure> {
    let status = reply.status.as_u16();
    let page = reply.content_type.starts_with("text/html");
    if reply.status.is_success() && status != 202 && !page {
        return Ok(reply);
    }
    let complaint = serde_json::from_slice::<Envelope<()>>(&reply.body).ok().and_then(|envelope| envelope.error);
    let said = complaint.unwrap_or_default().text();
    let unavailable = |why: &str| Code::Unavailable.error(why);
    let error = match status {
        _ if page && (says(&reply, "Instance Hibernating page") || says(&reply, "instance is hibernating")) => {
            let why = "The instance is hibernating. Wake it by signing in at developer.servicenow.com, then try again.";
            unavailable(why).with("hibernating", true)
        }
        202 => unavailable("The instance is too busy and discarded the request. Try again shortly."),
        200..=299 => {
            let why = "The instance sent a web page instead of data. It may be down for maintenance or behind a sign-in page.";
            return Err(Failure::lost(unavailable(why)));
        }
        300..=399 => unavailable("The instance redirected the request, perhaps to a sign-in page. Check its address."),
        401 => Code::Unauthorized.error("The instance did not accept the sign-in. Sign in again."),
        403 if said.contains("Data Policy") || said.contains("Business Rule") || said.contains("Error during") => {
            Code::Refused.error(format!("The instance refused the write. {said}"))
        }
        403 => Code::Acl.error(format!("The instance does not allow this user to do that. {said}").trim_end()),
        404 => Code::NotFound.error("The record is missing, or not visible to you."),
        400 if said.starts_with("Invalid table") || said.contains("does not represent any resource") => {
            Code::NotFound.error(format!("This instance has no such table or API. {said}"))
        }
        413 | 414 => Code::TooLarge.error("The request is too large for the instance. Shorten the query or values."),
        429 => match reply.retry_after {
            Some(wait) => Code::RateLimited
                .error(format!("The instance is limiting requests. Try again in {wait} seconds."))
                .with("retry_after", wait),
            None => Code::RateLimited.error("The instance is too busy. Try again in a few seconds."),
        },
        400..=499 => Error::invalid(format!("The instance rejected the request with HTTP {status}. {said}").trim_end()),
        _ if said.contains(CANCELLED) => return Err(Failure::lost(cancelled())),
        _ => {
            let why = format!("The instance is unavailable (HTTP {status}). Try again later. {said}");
            return Err(Failure::lost(unavailable(why.trim_end())));
        }
    };
    Err(Failure::not_run(error))
}

fn says(reply: &Reply, words: &str) -> bool {
    reply.body.windows(words.len()).any(|window| window.eq_ignore_ascii_case(words.as_bytes()))
}

fn cancelled() -> Error {
    Code::Timeout.error("The instance cancelled the request because it ran too long. Narrow the query.")
}

impl Complaint {
    fn text(&self) -> String {
        let parts: Vec<_> = [&self.message, &self.detail].into_iter().flatten().map(|part| part.trim()).collect();
        brief(&parts.join(": ").split_whitespace().collect::<Vec<_>>().join(" "), 600)
    }
}
