use serde_json::Value;

use super::{Http, project_file, until};

/// The finite values that a query gives; none while Prometheus is not up.
pub async fn query(prometheus: &Http, expression: &str) -> Vec<f64> {
    let mut url = reqwest::Url::parse(&format!("{}/api/v1/query", prometheus.url)).unwrap();
    url.query_pairs_mut().append_pair("query", expression);
    let Some(reply) = prometheus
        .try_get(&format!("{}?{}", url.path(), url.query().unwrap()))
        .await
        .filter(|reply| reply.status != 503)
    else {
        return Vec::new();
    };
    let answer = reply.json();
    let results = answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{expression}: {answer}"));
    results
        .iter()
        .map(|result| result["value"][1].as_str().unwrap().parse().unwrap())
        .filter(|value: &f64| value.is_finite())
        .collect()
}

/// Every query of the shipped dashboard has data, given a recent outage.
pub async fn until_the_dashboard_has_data(prometheus: &Http) {
    let dashboard: Value =
        serde_json::from_str(&project_file("k8s/monitoring/grafana/halfopen.json")).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            let expression = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
            until(&format!("{expression} has data"), async || {
                !query(prometheus, &expression).await.is_empty()
            })
            .await;
        }
    }
}
