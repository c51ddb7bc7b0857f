use halfopen_breaker::{Breaker, Stopped, tower::BreakerLayer};
use tonic::{Status, transport::Channel};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{BoxError, ServiceBuilder};

fn with_status(error: BoxError) -> BoxError {
    Stopped::of(&*error).map_or(error, |why| Status::new(why.grpc_code().into(), why.to_string()).into())
}

async fn check(breaker: Breaker, channel: Channel, service: String) -> Result<(), Status> {
    let guarded = ServiceBuilder::new().map_err(with_status).layer(BreakerLayer::new(breaker));
    HealthClient::new(guarded.service(channel)).check(HealthCheckRequest { service }).await.map(drop)
}

mod tests {
    use futures_util::stream::BoxStream;
    use halfopen_breaker::State;
    use tonic::transport::Server;
    use tonic::transport::server::TcpIncoming;
    use tonic::{Code, Request, Response};
    use tonic_health::pb::HealthCheckResponse;
    use tonic_health::pb::health_server::{Health, HealthServer};

    use super::*;

    struct AsAsked;

    #[tonic::async_trait]
    impl Health for AsAsked {
        type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

        async fn check(
            &self,
            request: Request<HealthCheckRequest>,
        ) -> Result<Response<HealthCheckResponse>, Status> {
            match &*request.into_inner().service {
                "ok" => Ok(Response::new(HealthCheckResponse::default())),
                "missing" => Err(Status::not_found("missing")),
                "down" => Err(Status::unavailable("down")),
                _ => std::future::pending().await,
            }
        }

        async fn watch(&self, _: Request<HealthCheckRequest>) -> Result<Response<Self::WatchStream>, Status> {
            Err(Status::unimplemented(""))
        }
    }

    #[tokio::test]
    async fn the_servers_trouble_opens_it_and_the_caller_gets_the_right_codes() {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", incoming.local_addr().unwrap());
        tokio::spawn(Server::builder().serve_with_incoming(HealthServer::new(AsAsked), incoming));
        let (breaker, channel) = (crate::breaker(), Channel::from_shared(url).unwrap().connect_lazy());
        for (service, code, state) in [
            ("missing", Some(Code::NotFound), State::Closed),
            ("down", Some(Code::Unavailable), State::Open),
            ("ok", None, State::Closed),
            ("hangs", Some(Code::DeadlineExceeded), State::Open),
        ] {
            let result = check(breaker.clone(), channel.clone(), service.into()).await;
            assert_eq!(
                (result.err().map(|status| status.code()), breaker.state()),
                (code, state),
                "{service}"
            );
        }
        breaker.force_open();
        assert_eq!(check(breaker, channel, "ok".into()).await.unwrap_err().code(), Code::Unavailable);
    }
}
