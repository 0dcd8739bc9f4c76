use std::collections::HashMap;

use midrun::{
    Disposition, ErrorCode, Image, Input, Message, Notice, QueueName, ScriptedModel, Session, StreamingBehavior,
};

use crate::support::*;

fn image(data: &str) -> Image {
    Image { data: data.into(), mime_type: "image/png".into() }
}

fn waking(text: &str) -> Notice {
    Notice { text: text.into(), trigger_turn: true, ..Notice::default() }
}

#[tokio::test]
async fn equal_texts_are_told_apart_by_id() {
    let rig = Rig::new([say("one"), say("two")]);
    for id in ["a", "b", "c"] {
        rig.session.steer(Input::from("same").with_id(id)).unwrap();
    }
    rig.session.withdraw_queued("b").unwrap();
    rig.session.move_queued("c", QueueName::Steering, Some(0)).unwrap();
    assert_eq!(rig.session.queue().steering_ids, ["c".into(), "a".into()]);
    let outcome = rig.session.resume().await.unwrap();
    assert_eq!(outcome.messages.iter().step_by(2).filter_map(|message| message.id()).collect::<Vec<_>>(), ["c", "a"]);
    assert_eq!(rig.session.edit_queued("a", "late").unwrap_err().code, ErrorCode::NotQueued);
}

#[tokio::test]
async fn a_resent_prompt_changes_nothing() {
    let rig = Rig::new([work("a"), say("answer")]);
    let prompt = || rig.session.prompt(Input::from("go").with_id("once"));
    let (first, again) = (prompt(), prompt());
    rig.gates.open("a");
    let first = first.await.unwrap();
    assert_eq!((first.disposition, first.duplicate), (Disposition::Started, false));
    let repeated = midrun::Outcome { duplicate: true, ..first };
    assert_eq!(again.await.unwrap(), repeated);
    assert_eq!((prompt().await.unwrap(), rig.requests().len()), (repeated, 2));
}

#[test]
fn each_queue_limit_is_named_and_costs_nothing_that_was_queued() {
    let rig = Rig::with([], |options| {
        let limits = &mut options.limits;
        (limits.message_bytes, limits.queue_messages, limits.queue_text_bytes, limits.queue_image_bytes) =
            (20, 2, 10, 4);
    });
    let refusal = |input: Input| rig.session.steer(input).unwrap_err().message;
    rig.session.follow_up(Input::from("12345").with_image(image("AAAA")).with_id("first")).unwrap();
    assert!(refusal("x".repeat(21).into()).contains("messageBytes"));
    assert!(refusal("123456".into()).contains("queueTextBytes"));
    assert!(refusal(Input::default().with_image(image("AAAA"))).contains("queueImageBytes"));
    assert!(refusal(Input::default().with_image(image("data:,"))).contains("base64"));
    assert!(rig.session.edit_queued("first", "12345678901").unwrap_err().message.contains("queueTextBytes"));
    rig.session.steer("x").unwrap();
    assert!(refusal("y".into()).contains("queueMessages"));
    let cleared = rig.session.clear_queue().unwrap();
    assert_eq!(
        (cleared.steering, cleared.follow_up, cleared.images.len()),
        (vec!["x".into()], vec!["12345".into()], 1)
    );
}

#[tokio::test]
async fn a_notice_is_neither_shown_nor_cleared_and_wakes_an_idle_session() {
    let rig = Rig::new([say("one"), say("two")]);
    rig.session.send_message(Notice { trigger_turn: false, ..waking("quiet") }).unwrap();
    assert!(rig.session.queue().steering.is_empty() && rig.session.clear_queue().unwrap().steering.is_empty());
    assert!(!rig.session.state().is_streaming);
    rig.session.send_message(waking("loud")).unwrap();
    rig.session.settled().await.unwrap();
    assert_eq!(rig.requests(), ["quiet", "quiet | one | loud"]);
}

#[tokio::test]
async fn a_notice_never_wakes_a_session_that_was_stopped() {
    let rig = Rig::new([work("a"), say("one"), say("two")]);
    rig.session.submit("go", None).unwrap();
    rig.gates.started("a").await;
    rig.session.send_message(waking("before")).unwrap();
    rig.session.abort().await;
    rig.session.send_message(waking("after")).unwrap();
    assert!(!rig.session.state().is_streaming);
    assert_eq!(texts(&rig.session.prompt("next").await.unwrap().messages), ["next", "before", "one", "after", "two"]);
}

#[tokio::test]
async fn eight_threads_lose_and_double_nothing() {
    let rounds = if std::env::var_os("MIDRUN_STRESS").is_some() { 5000 } else { 200 };
    let model = ScriptedModel::from_fn(|request| if request.messages.len() % 3 == 0 { work("now") } else { say("ok") });
    let session = Session::new(options(&model, &Gates::default())).unwrap();
    let race = |seed: u64| {
        let (mut rng, mut accepted, mut handed_back) = (fastrand::Rng::with_seed(seed), Vec::new(), Vec::new());
        for round in 0..rounds {
            let text = format!("{seed}-{round}");
            match rng.u8(..20) {
                0 => drop(session.abort()),
                roll @ 1..3 => {
                    let cleared = if roll == 1 { session.interrupt() } else { session.clear_queue() }.unwrap();
                    handed_back.extend([cleared.steering, cleared.follow_up].concat());
                }
                3..8 => accepted.extend(session.follow_up(&text).ok().map(|_| text)),
                _ => accepted.extend(session.submit(&text, Some(StreamingBehavior::Steer)).ok().map(|_| text)),
            }
            std::thread::yield_now();
        }
        (accepted, handed_back)
    };
    let (accepted, handed_back): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|seed| scope.spawn(move || race(seed))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).unzip()
    });
    session.settled().await.unwrap();
    let delivered = session
        .messages()
        .into_iter()
        .filter(|message| matches!(**message, Message::User(_)))
        .map(|message| message.text());
    let mut fates: HashMap<String, u32> = HashMap::new();
    delivered
        .chain(handed_back.concat())
        .chain(session.clear_queue().map(|left| [left.steering, left.follow_up].concat()).unwrap())
        .for_each(|text| *fates.entry(text).or_default() += 1);
    assert_eq!(fates, accepted.concat().into_iter().map(|text| (text, 1)).collect());
}
