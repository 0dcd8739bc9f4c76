use std::collections::HashMap;
use std::sync::Arc;

use midrun::{AgentChange, AgentStatus, Message, ScriptedModel, Setup};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::Crew;
use crate::support::*;

const CHILDREN: usize = 1000;
const SLOTS: usize = 4;

#[tokio::test]
async fn a_seeded_race_ends_each_invocation_once_and_leaks_nothing() {
    let model = ScriptedModel::from_fn(|request| match request.messages.last().unwrap().text().as_str() {
        "work" => work("now"),
        hold if hold.starts_with("hold") => work(hold),
        _ => say("done"),
    });
    let (sessions, delivered) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let (opened, heard) = (sessions.clone(), delivered.clone());
    let crew = Crew::on(model, |options| {
        (options.max_concurrent, options.retain_ms) = (SLOTS, 0);
        // The listeners below keep the books, so none may be left behind.
        options.session.abort_grace_ms = 60_000;
        options.setup = Some(Setup::new(move |session, _| {
            opened.lock().push(session.downgrade());
            let heard = heard.clone();
            let listen = session.subscribe(move |event| {
                if let midrun::Event::MessageEnd { message } = event
                    && matches!(**message, Message::User(_))
                    && message.text().starts_with("steer")
                {
                    heard.lock().push(message.text());
                }
            });
            std::future::ready(listen.map(drop))
        }));
    });
    let (tell, mut told) = mpsc::unbounded_channel();
    crew.supervisor
        .subscribe(move |event| drop(tell.send((event.r#type, event.record.id.clone(), event.record.status))))
        .unwrap();

    let (mut rng, mut agents, mut invocations, mut steers) = (fastrand::Rng::with_seed(7), Vec::new(), 0, Vec::new());
    let mut fates = Vec::new();
    while agents.len() < CHILDREN {
        agents.push(crew.supervisor.spawn("worker", if rng.bool() { "work" } else { "talk" }).unwrap());
        invocations += 1;
        for _ in 0..3 {
            let (agent, text) =
                (&agents[agents.len() - 1 - rng.usize(..agents.len().min(8))], format!("steer {}", steers.len()));
            match rng.u8(..10) {
                0..4 => steers.extend(agent.steer(&text).ok().map(|()| text)),
                4..6 => agent.abort(),
                6..9 => {
                    let record = agent.record();
                    if record.status.has_ended() {
                        fates.extend(record.undelivered);
                        agent.resume("work").unwrap();
                        invocations += 1;
                    }
                }
                _ => drop(agent.result().await.unwrap()),
            }
        }
    }
    for agent in agents {
        fates.extend(agent.result().await.unwrap().undelivered);
    }

    let (mut statuses, mut ends, mut evicted) = (HashMap::new(), 0, 0);
    while evicted < CHILDREN {
        match told.recv().await.unwrap() {
            (AgentChange::Status, id, status) => {
                let before = statuses.insert(id, status);
                assert!(
                    !status.has_ended() || before.is_some_and(|before| !before.has_ended()),
                    "an invocation ends once"
                );
                assert!(statuses.values().filter(|&&status| status == AgentStatus::Running).count() <= SLOTS);
                ends += usize::from(status.has_ended());
            }
            (AgentChange::Evicted, id, _) => evicted += usize::from(statuses.remove(&id).is_some()),
            _ => {}
        }
    }
    assert_eq!((ends, crew.supervisor.records().len()), (invocations, 0));
    while sessions.lock().iter().any(|session| session.upgrade().is_some()) {
        tokio::task::yield_now().await;
    }
    fates.extend(delivered.lock().drain(..));
    fates.retain(|text| text.starts_with("steer"));
    fates.sort();
    steers.sort();
    assert_eq!(fates, steers, "each steer was delivered or is listed as undelivered");

    let next: Vec<_> = (0..=SLOTS)
        .map(|slot| crew.supervisor.spawn("worker", format!("hold {slot}")).unwrap().record().status)
        .collect();
    assert_eq!(next, [[AgentStatus::Running; SLOTS].as_slice(), &[AgentStatus::Queued]].concat());
    crew.supervisor.close().await;
}
