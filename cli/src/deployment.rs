//! A running deployment, reached through greeting-service.

use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, bail};
use halfopen_breaker::State;
use halfopen_protocol::status::Status;
use halfopen_protocol::switch::{Change, Line, Setting};
use halfopen_protocol::{FALLBACK_HEADER, Fallback, REPLICA_HEADER, SWITCH_HEADER, Spread};
use halfopen_runtime::access::Token;
use halfopen_runtime::client::{BaseUrl, Connector, cause, header_in, read_json};
use reqwest::{Client, Method, RequestBuilder, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Target {
    /// Base URL of greeting-service
    #[arg(long, env = "HALFOPEN_URL", default_value = "http://127.0.0.1:8080")]
    pub url: BaseUrl,

    /// The deployment's token, for changes other than ok and fail
    #[arg(long, env = "HALFOPEN_TOKEN", default_value = "", hide_default_value = true)]
    pub token: Token,
}

pub struct Greeting {
    pub content: String,
    pub replica: String,
    pub fallback: Option<String>,
}

impl Greeting {
    pub fn is_real(&self) -> bool {
        self.fallback.is_none()
    }

    pub fn was_refused(&self) -> bool {
        [Fallback::Open, Fallback::Limit]
            .iter()
            .any(|refusal| self.fallback.as_deref() == Some(refusal.as_str()))
    }
}

#[derive(Clone)]
pub struct Deployment {
    client: Client,
    url: BaseUrl,
    token: Token,
    /// The service's own timeout, which a greeting may take on top of our patience.
    pub call_timeout: Duration,
}

impl Deployment {
    pub fn new(Target { url, token }: Target) -> anyhow::Result<Self> {
        Ok(Self {
            client: Connector::to([&url])?.client().timeout(PATIENCE).build()?,
            url,
            token,
            call_timeout: Duration::ZERO,
        })
    }

    pub async fn greet(&self, name: Option<&str>) -> anyhow::Result<Greeting> {
        #[derive(Deserialize)]
        struct Body {
            content: String,
        }
        let mut url = self.url.at("/api/greeting");
        if let Some(name) = name {
            url.query_pairs_mut().append_pair("name", name);
        }
        let response = self.send(self.client.get(url).timeout(self.call_timeout + PATIENCE)).await?;
        let replica = header_in(&response, REPLICA_HEADER).unwrap_or_default().to_owned();
        let fallback = header_in(&response, FALLBACK_HEADER).map(str::to_owned);
        Ok(Greeting { content: self.body::<Body>(response).await?.content, replica, fallback })
    }

    pub async fn breaker_state(&self) -> anyhow::Result<State> {
        #[derive(Deserialize)]
        struct Body {
            state: State,
        }
        Ok(self.ask::<Body>(Method::GET, "/api/cb-state", None).await?.state)
    }

    pub async fn status(&self) -> anyhow::Result<Status> {
        self.ask(Method::GET, "/api/status", None).await
    }

    /// Reads the switch, after changing it if asked to.
    pub async fn switch(&self, change: Option<&Change>) -> anyhow::Result<Spread<Setting>> {
        let method = if change.is_some() { Method::PUT } else { Method::GET };
        let body = change.map(|change| serde_json::json!(change.to_body()));
        let response = self.send(self.request(method, "/api/state", body)).await?;
        let in_force = match header_in(&response, SWITCH_HEADER).map(|line| line.parse()) {
            Some(Ok(Line::Setting(setting))) => setting,
            // A crash that the restart will end.
            Some(Ok(Line::Undated(change))) => Change { lasts: None, ..change }.starting(SystemTime::now()),
            _ => bail!("{} did not answer with the switch", self.url.authority()),
        };
        Ok(Spread { in_force, not_reached: self.body::<Spread<Value>>(response).await?.not_reached })
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> anyhow::Result<T> {
        self.body(self.send(self.request(method, path, body)).await?).await
    }

    fn request(&self, method: Method, path: &str, body: Option<Value>) -> RequestBuilder {
        let token = self.token.reveal().filter(|_| method != Method::GET);
        let request = self.url.authorize(self.client.request(method, self.url.at(path)), token);
        if let Some(body) = body { request.json(&body) } else { request }
    }

    async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        #[derive(Deserialize)]
        struct Body {
            error: String,
        }
        let place = || self.url.authority();
        let request = request.build()?;
        let is_change = request.method() != Method::GET;
        let response = self.client.execute(request).await.map_err(|error| {
            let may_apply = is_change && !error.is_connect();
            let advice = if may_apply {
                "the change may still take effect"
            } else {
                "is it running, and is --url right?"
            };
            anyhow!("cannot reach {}: {}; {advice}", place(), cause(&error))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match self.body::<Body>(response).await {
            Ok(Body { error }) => bail!("{} answered {status}: {error}", place()),
            Err(_) => bail!("{} answered {status}", place()),
        }
    }

    async fn body<T: DeserializeOwned>(&self, response: Response) -> anyhow::Result<T> {
        let body = read_json(response, 16 << 20).await.map_err(anyhow::Error::msg);
        body.with_context(|| format!("{} does not look like greeting-service", self.url.authority()))
    }
}
