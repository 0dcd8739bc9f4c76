//! The endpoints that the manual gives for the clouds, each with its host replaced by a mock.

use reqwest::Url;
use serde_json::Value;

use crate::server::Server;
use crate::support::*;

#[tokio::test]
async fn each_sends_its_token_to_the_cloud_s_path() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/models.md")).unwrap();
    let section = manual.split("\n## ").find(|section| section.starts_with("Azure, Bedrock and Vertex")).unwrap();
    let blocks = section.split("```json").skip(1).map(|block| block.split_once("```").unwrap().0);
    let endpoints: Vec<Value> = blocks.map(|block| serde_json::from_str(block).unwrap()).collect();
    let vertex = "publishers/google/models/gemini-3.8-flash:streamGenerateContent?alt=sse";
    let expected = [
        ("/openai/v1/responses".to_owned(), "authorization", "Bearer TOKEN"),
        ("/anthropic/v1/messages".to_owned(), "x-api-key", "TOKEN"),
        ("/anthropic/v1/messages".to_owned(), "x-api-key", "TOKEN"),
        ("/openai/v1/chat/completions".to_owned(), "authorization", "Bearer TOKEN"),
        (format!("/v1/projects/PROJECT/locations/global/{vertex}"), "authorization", "Bearer TOKEN"),
    ];
    assert_eq!(endpoints.len(), expected.len());
    for (mut endpoint, (path, header, value)) in endpoints.into_iter().zip(expected) {
        let server = Server::start([hello(endpoint["api"].as_str().unwrap())]);
        let base = Url::parse(endpoint["baseUrl"].as_str().unwrap()).unwrap();
        endpoint["baseUrl"] = format!("{}{}", server.url, base.path()).into();
        assert_eq!(text_of(&ask(&*resolve(endpoint).unwrap()).await.0), "hello");
        assert_eq!((server.last().path, &*server.last().headers[header]), (path, value));
    }
}
