use std::fmt;
use std::net::SocketAddr;

use halfopen_protocol::TOKEN_HEADER;
use halfopen_protocol::input::{is_plain_word, list_items, quoted};
use reqwest::RequestBuilder;
use url::{Position, Url};

/// An http or https address that paths are added to.
#[derive(Clone, PartialEq)]
pub struct BaseUrl(Url);

impl BaseUrl {
    /// One or more, with commas or spaces between them.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, &'static str> {
        let items: Vec<_> = list_items(text).collect();
        // A comma in a password parts no URLs, and what stands before it must not be shown as a host.
        let is_one = items.iter().skip(1).any(|item| item.contains('@') && !item.contains("://"));
        if is_one && text.matches('@').count().max(text.matches("://").count()) > 1 {
            return Err(
                "in a list, begin each URL with http:// or https://, and write a comma in a password as %2C",
            );
        }
        if is_one || items.is_empty() {
            return Ok(vec![text.parse()?]);
        }
        items.into_iter().map(str::parse).collect()
    }

    /// The same for replicas that are given as `host:port`.
    pub fn parse_peers(text: &str) -> Result<Vec<Self>, String> {
        let parse = |word: &str| {
            let authority = word.trim_start_matches("http://").trim_end_matches('/');
            let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            let url = authority.parse().ok().filter(|_| has_port && !authority.contains(['/', '@', '#']));
            url.ok_or_else(|| match is_plain_word(word) {
                true => format!("expected host:port, not {}", quoted(word)),
                false => "expected host:port, with no https, password or path".into(),
            })
        };
        list_items(text).map(parse).collect()
    }

    pub fn at(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}{path}", self.0.path().trim_end_matches('/')));
        url
    }

    /// Its host, if that is a name and not an address.
    pub fn domain(&self) -> Option<&str> {
        self.0.domain()
    }

    /// What a request for it says in `Host`.
    pub fn host_header(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    pub fn port(&self) -> u16 {
        self.0.port_or_known_default().unwrap_or_default()
    }

    pub fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// Adds the deployment's token to a request for this URL, whose password may have taken `Authorization`.
    pub fn authorize(&self, request: RequestBuilder, token: Option<&str>) -> RequestBuilder {
        match token {
            None => request,
            Some(token) if self.0.authority().contains('@') => request.header(TOKEN_HEADER, token),
            Some(token) => request.bearer_auth(token),
        }
    }

    /// `host:port`, which is safe to show: it leaves out any password.
    pub fn authority(&self) -> String {
        format!("{}:{}", self.0.host_str().unwrap_or_default(), self.port())
    }
}

impl From<SocketAddr> for BaseUrl {
    fn from(address: SocketAddr) -> Self {
        // Made anew, since a URL cannot hold an IPv6 scope.
        let address = SocketAddr::new(address.ip(), address.port());
        Self(Url::parse(&format!("http://{address}")).expect("an address is a valid host"))
    }
}

impl std::str::FromStr for BaseUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        let is_usable = |url: &Url| matches!(url.scheme(), "http" | "https") && url.query().is_none();
        // An @ further on means that part of a password was read as the host, which we would show.
        let has_stray_at = |url: &Url| url[Position::BeforePath..].contains('@');
        match url {
            Ok(url) if is_usable(&url) && !has_stray_at(&url) => Ok(Self(url)),
            _ if text.contains('@') => Err(
                "expected an http or https URL with no query, such as http://user:password@host:8081; in a password, write / ? # as %2F %3F %23",
            ),
            _ => Err("expected an http or https URL with no query, such as http://127.0.0.1:8081"),
        }
    }
}

impl fmt::Debug for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.authority())
    }
}
