//! Many sessions' batches as one statement.

use std::sync::Arc;

use tokio_postgres::types::Type;

use super::{Postgres, escape, lines, status_name};
use crate::session_store::location::{Batch, Saved};
use crate::session_store::request::Progress;
use crate::session_store::text::to_text;
use crate::vocabulary::Result;

impl Postgres {
    pub(super) async fn save_together(&self, given: &[Arc<Batch>]) -> Result<Vec<Saved>> {
        // Rows are always locked in the order of their keys, so that no two statements wait for each other.
        let mut order: Vec<usize> = (0..given.len()).collect();
        order.sort_by_key(|&index| given[index].key);
        let batches = || order.iter().map(|&index| &*given[index]);
        let records = || batches().flat_map(|batch| &batch.records);
        fn column<A, B>(items: impl Iterator<Item = A>, cell: impl FnMut(A) -> B) -> Vec<B> {
            items.map(cell).collect()
        }

        let mut record_count = 0;
        let record_ends = column(batches(), |batch| {
            record_count += batch.records.len() as i32;
            record_count
        });
        let bodies = column(batches(), |batch| (!batch.changes.is_empty()).then(|| lines(&batch.changes)));
        self.prepared().await?;
        let statement = self.schema.qualify(
            "select * from midrun.save($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)",
        );
        let rows = self
            .commits
            .query(
                &statement,
                &[
                    (&self.address, Type::INT8),
                    (&column(batches(), |batch| batch.key), Type::INT8_ARRAY),
                    (&column(batches(), |batch| batch.token), Type::INT8_ARRAY),
                    (&column(batches(), |batch| batch.commit), Type::INT8_ARRAY),
                    (&column(batches(), |batch| batch.number), Type::INT8_ARRAY),
                    (&bodies, Type::TEXT_ARRAY),
                    (
                        &column(batches(), |batch| batch.checkpoint.as_ref().map(|(all, _)| lines(all))),
                        Type::TEXT_ARRAY,
                    ),
                    (
                        &column(batches(), |batch| batch.checkpoint.as_ref().map(|(_, upto)| *upto as i64)),
                        Type::INT8_ARRAY,
                    ),
                    (&column(batches(), |batch| status_name(batch.status)), Type::TEXT_ARRAY),
                    (&column(batches(), |batch| batch.busy), Type::BOOL_ARRAY),
                    (&column(batches(), |batch| batch.released), Type::BOOL_ARRAY),
                    (&column(batches(), |batch| batch.suspicion.crashes), Type::INT4_ARRAY),
                    (&column(batches(), |batch| batch.suspicion.strikes), Type::INT4_ARRAY),
                    (&record_ends, Type::INT4_ARRAY),
                    (&column(records(), |record| escape(&record.request)), Type::TEXT_ARRAY),
                    (&column(records(), |record| &record.kind), Type::TEXT_ARRAY),
                    (&column(records(), |record| stage_name(&record.progress)), Type::TEXT_ARRAY),
                    (&column(records(), |record| to_text(&record.progress)), Type::TEXT_ARRAY),
                    (&column(records(), |record| record.was_sent), Type::BOOL_ARRAY),
                ],
            )
            .await?;

        let mut results = column(given.iter(), |_| Saved::Whole(Vec::new()));
        for row in rows {
            match (&mut results[order[row.get::<_, i32>(0) as usize - 1]], row.get::<_, Option<i32>>(1)) {
                (Saved::Whole(senders), Some(record)) => senders.push((record as usize, row.get(2))),
                (result, _) => *result = Saved::Refused,
            }
        }
        Ok(results)
    }
}

fn stage_name(progress: &Progress) -> &'static str {
    match progress {
        Progress::Accepted(_) => "accepted",
        Progress::Answered(_) | Progress::Failed(_) => "answered",
        Progress::NotRun(_) => "not_run",
    }
}
