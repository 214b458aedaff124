//! The simulator, tested over HTTP against what is known of real instances.
#![allow(clippy::unwrap_used)]

mod apis;
mod configuration;
mod faults;
mod oauth;
mod queries;
mod scripts;
mod stock;
mod table;
mod types;

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;
use snowgate_sim::{Options, Profile, Sim};

struct Got {
    status: u16,
    headers: reqwest::header::HeaderMap,
    text: String,
}

impl Got {
    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    fn result(&self) -> Value {
        assert!(self.status < 300, "{}: {}", self.status, self.text);
        self.json()["result"].take()
    }

    fn column(&self, field: &str) -> Vec<String> {
        self.result().as_array().unwrap().iter().map(|row| row[field].as_str().unwrap().to_owned()).collect()
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

fn start() -> Sim {
    Sim::start(Options::default()).unwrap()
}

fn start_custom() -> Sim {
    Sim::start(Options { profile: Profile::Custom, ..Options::default() }).unwrap()
}

fn request(sim: &Sim, method: &str, path: &str) -> RequestBuilder {
    let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([]);
    client.build().unwrap().request(method.parse().unwrap(), format!("{}{path}", sim.url()))
}

fn send(request: RequestBuilder) -> Got {
    let reply = request.send().unwrap();
    Got { status: reply.status().as_u16(), headers: reply.headers().clone(), text: reply.text().unwrap() }
}

fn encoded(params: &[(&str, &str)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(params).finish()
}

/// `path` follows `/api/now/`, and each parameter's name `sysparm_`.
fn get(sim: &Sim, user: &str, path: &str, params: &[(&str, &str)]) -> Got {
    let query: Vec<_> = params.iter().map(|pair| format!("sysparm_{}", encoded(&[*pair]))).collect();
    send(request(sim, "GET", &format!("/api/now/{path}?{}", query.join("&"))).bearer_auth(format!("demo-{user}")))
}

fn write(sim: &Sim, user: &str, method: &str, path: &str, body: Value) -> Got {
    send(request(sim, method, &format!("/api/now/{path}")).bearer_auth(format!("demo-{user}")).json(&body))
}
