use midrun::{ErrorCode, OutputSpec, PromptOptions, ScriptedReply};
use serde_json::{Value, json};

use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[expect(dead_code, reason = "only its shape is used")]
struct Tree {
    size: u8,
    #[serde(default)]
    branches: Vec<Tree>,
}

fn hand_in(arguments: Value) -> ScriptedReply {
    ScriptedReply::call("final_result", arguments)
}

fn expecting(spec: OutputSpec) -> PromptOptions {
    PromptOptions { output: Some(spec), ..PromptOptions::default() }
}

#[tokio::test]
async fn a_mismatch_goes_back_to_the_model() {
    let rig = Rig::new([say("It is big."), hand_in(json!({"size": 300})), hand_in(json!({"size": 3})), say("plain")]);
    let outcome = rig.session.prompt_with("go", expecting(OutputSpec::of::<Tree>().unwrap())).await.unwrap();
    assert_eq!(outcome.output, Some(json!({"size": 3})));
    let requests = rig.requests();
    assert!(requests.len() == 3 && requests[1].contains("final_result") && requests[2].contains("/size"));
    assert_eq!(rig.session.prompt("next").await.unwrap().output, None);
    assert_eq!(rig.model.requests()[3].tools.len(), 1);
}

#[tokio::test]
async fn mismatches_are_bounded() {
    let rig = Rig::new([hand_in(json!({})), say("no"), say("never asked")]);
    let error =
        rig.session.prompt_with("go", expecting(OutputSpec::of::<Tree>().unwrap().retries(1))).await.unwrap_err();
    assert_eq!((error.code, rig.requests().len()), (ErrorCode::InvalidOutput, 2));
}

#[tokio::test]
async fn a_list_may_come_as_a_call_or_as_plain_json() {
    let trees = json!([{"size": 1, "branches": [{"size": 2}]}]);
    for reply in [hand_in(json!({"result": trees})), say(&format!("```json\n{trees}\n```"))] {
        let rig = Rig::new([reply]);
        let outcome = rig.session.prompt_with("go", expecting(OutputSpec::of::<Vec<Tree>>().unwrap())).await;
        assert_eq!(outcome.unwrap().output.as_ref(), Some(&trees));
    }
}

#[tokio::test]
async fn a_steer_voids_the_answer_that_came_before_it() {
    let rig = Rig::new([
        hand_in(json!({"size": 1})).and_call("work", json!({"name": "a"})),
        say("Fine."),
        hand_in(json!({"size": 2})),
    ]);
    let run = rig.session.prompt_with("go", expecting(OutputSpec::of::<Tree>().unwrap()));
    rig.gates.started("a").await;
    rig.session.steer("make it bigger").unwrap();
    rig.gates.open("a");
    assert_eq!(run.await.unwrap().output, Some(json!({"size": 2})));
}

#[tokio::test]
async fn resume_still_asks_for_the_output_and_a_later_prompt_does_not() {
    let rig = Rig::new([ScriptedReply::failure(401, "bad key"), hand_in(json!({"size": 1})), say("plain")]);
    rig.session.prompt_with("go", expecting(OutputSpec::of::<Tree>().unwrap())).await.unwrap_err();
    assert_eq!(rig.session.resume().await.unwrap().output, Some(json!({"size": 1})));
    assert_eq!(rig.session.prompt("next").await.unwrap().output, None);
}
