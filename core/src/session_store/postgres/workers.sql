-- What workers do. A write that does not wait for the disk is one whose loss only makes a later commit be refused.

-- Makes the sessions that a worker held due.
create function midrun.let_go(p_worker bigint) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    update midrun.sessions set worker = null, token = null
    where key = any(array(select key from midrun.sessions where busy and worker = p_worker order by key for update));
end $$;

create function midrun.enrol(p_worker bigint, p_lease_ms bigint) returns void language plpgsql as $$
begin
    perform midrun.let_go(p_worker);
    insert into midrun.workers values (p_worker, p_lease_ms * interval '1 ms', clock_timestamp(), clock_timestamp())
    on conflict (address) do update set seen = excluded.seen, steady = excluded.steady, dead = false;
end $$;

-- The row stays for a while, so that a claim which was still on its way is undone by the next renewal.
create function midrun.leave(p_worker bigint) returns void language plpgsql as $$
begin
    update midrun.workers set dead = true where address = p_worker;
    perform midrun.let_go(p_worker);
end $$;

create function midrun.tidy() returns void language plpgsql as $$
begin
    if not pg_try_advisory_xact_lock(hashtext('midrun'), 1) then
        return;
    end if;
    delete from midrun.workers where dead and seen < now() - interval '10 min'
        and not exists (select from midrun.sessions where busy and worker = address);
    delete from midrun.watchers where expires < now();
    delete from midrun.mail where sent < now() - interval '1 min';
    delete from midrun.requests where stage = 'pending' and deadline < now() - interval '1 hour';
    perform midrun.erase(key) from (
        select key from midrun.sessions
        where number = 0 and updated < now() - interval '1 day' and not busy
            and not exists (select from midrun.requests where session = key and stage = 'pending')
        limit 1000 for update skip locked) unused;
end $$;

-- Renews all of a worker's leases, ends those of the dead, and names sessions that are due. Null if it is taken for dead.
create function midrun.renew(p_worker bigint, p_gap_ms bigint, p_room bigint) returns text[]
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    v_now timestamptz := clock_timestamp();
    v_steady timestamptz;
begin
    perform set_config('synchronous_commit', 'off', true);
    update midrun.workers
    set steady = case when v_now - seen > p_gap_ms * interval '1 ms' then v_now else steady end, seen = v_now
    where address = p_worker and not dead returning steady into v_steady;
    if not found then
        return null;
    end if;

    -- Only a worker that has reached the database for a whole lease can tell a death from an outage.
    update midrun.workers set dead = true where address = any(array(
        select address from midrun.workers
        where not dead and greatest(seen, v_steady) + lease < v_now for update skip locked));
    update midrun.sessions set worker = null, token = null, crashes = crashes + 1 where key = any(array(
        select key from midrun.sessions
        where busy and worker = any(array(select address from midrun.workers where dead)) for update skip locked));

    return array(
        select id from (
            select id, strikes from midrun.sessions where busy and worker is null
            union
            select s.id, s.strikes from midrun.requests r join midrun.sessions s on s.key = r.session
            where r.stage = 'pending' and r.deadline > v_now and not s.busy
        ) due order by strikes desc, random() limit p_room
    ) || array(
        select distinct s.id from midrun.requests r join midrun.sessions s on s.key = r.session
        where r.stage = 'pending' and r.taken is distinct from s.token and s.busy and s.worker = p_worker);
end $$;

-- Keeps the token p_kept if the session still has it. Gives no row if the session is not to be had.
create function midrun.claim(p_id text, p_worker bigint, p_kept bigint, p_fresh bigint, p_if_due boolean) returns table (
    o_key bigint, o_metadata text, o_status text, o_number bigint, o_token bigint, o_crashes integer, o_strikes integer,
    o_has_pending boolean, o_waits text[], o_watchers bigint[]
) language plpgsql set enable_seqscan = off set jit = off as $$
begin
    perform set_config('synchronous_commit', 'off', true);
    update midrun.sessions set
        busy = true,
        worker = p_worker,
        commits = case when token = p_kept then commits else 0 end,
        token = case when token = p_kept then token else p_fresh end
    where id = p_id and (not busy or worker is null or worker = p_worker)
        and (busy or not p_if_due or exists (select from midrun.requests where session = key and stage = 'pending'))
        and exists (select from midrun.workers where address = p_worker and not dead)
    returning key, metadata, status, number, token, crashes, strikes
    into o_key, o_metadata, o_status, o_number, o_token, o_crashes, o_strikes;
    if found then
        o_has_pending := exists (select from midrun.requests where session = o_key and stage = 'pending');
        o_waits := array(
            select unnest(array[id, kind, body]) from midrun.requests
            where o_token = p_fresh and session = o_key and stage = 'accepted');
        o_watchers := array(select unnest(array[address, stream]) from midrun.watchers where id = p_id and expires > now());
        return next;
    end if;
end $$;

-- The pending requests, in order. Their senders can no longer drop them while this worker lives.
create function midrun.take(p_key bigint, p_token bigint) returns setof text
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    perform set_config('synchronous_commit', 'off', true);
    perform from midrun.sessions where key = p_key and token = p_token;
    if found then
        delete from midrun.requests
        where session = p_key and stage = 'pending' and deadline <= clock_timestamp() and taken is distinct from p_token;
        return query
        with marked as (
            update midrun.requests set taken = p_token where session = p_key and stage = 'pending' returning place, body)
        select body from marked order by place;
    end if;
end $$;

-- Commits a batch for each of several sessions, which come in the order of their keys. Batch i owns the records after
-- those of batch i - 1, up to p_record_ends[i]. It gives a row for each batch that is refused, with no record, and a
-- row for each record that somebody waits for.
create function midrun.save(
    p_worker bigint, p_keys bigint[], p_tokens bigint[], p_commits bigint[], p_numbers bigint[], p_bodies text[],
    p_checkpoints text[], p_checkpoint_numbers bigint[], p_statuses text[], p_busy boolean[], p_released boolean[],
    p_crashes integer[], p_strikes integer[], p_record_ends integer[], p_requests text[], p_kinds text[],
    p_stages text[], p_answers text[], p_were_sent boolean[]
) returns table (o_batch integer, o_record integer, o_senders bigint[])
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    v_alive boolean := exists (select from midrun.workers where address = p_worker and not dead);
    v_commits bigint;
    v_first integer;
    v_sound boolean;
begin
    for i in 1 .. cardinality(p_keys) loop
        o_batch := i;
        o_record := null;
        v_first := coalesce(p_record_ends[i - 1], 0) + 1;
        select commits into v_commits from midrun.sessions where key = p_keys[i] and token = p_tokens[i] for update;
        if not found or not v_alive then
            return next;
            continue;
        end if;

        v_sound := v_commits in (p_commits[i] - 1, p_commits[i]);
        for j in v_first .. p_record_ends[i] loop
            if p_were_sent[j] and v_commits < p_commits[i] then
                -- Its sender may have dropped it, and been told that it changed nothing.
                perform from midrun.requests where session = p_keys[i] and id = p_requests[j] for update;
                v_sound := v_sound and found;
            end if;
        end loop;
        if not v_sound then
            -- A batch that a cut connection delivered late is simply ignored.
            update midrun.sessions set worker = null, token = null where key = p_keys[i] and commits < p_commits[i];
            return next;
            continue;
        end if;

        if v_commits < p_commits[i] then
            update midrun.sessions set
                commits = p_commits[i],
                number = p_numbers[i],
                updated = case when p_bodies[i] is null then updated else clock_timestamp() end,
                status = p_statuses[i],
                busy = p_busy[i],
                worker = case when not p_released[i] then p_worker end,
                crashes = p_crashes[i],
                strikes = p_strikes[i]
            where key = p_keys[i];
            if p_bodies[i] is not null then
                insert into midrun.changes values (p_keys[i], p_numbers[i], p_bodies[i]);
            end if;
            if p_checkpoints[i] is not null then
                insert into midrun.checkpoints values (p_keys[i], p_checkpoint_numbers[i], p_checkpoints[i])
                on conflict (session) do update set number = excluded.number, body = excluded.body;
            end if;
        end if;
        for j in v_first .. p_record_ends[i] loop
            insert into midrun.requests (session, id, kind, stage, body)
            values (p_keys[i], p_requests[j], p_kinds[j], p_stages[j], p_answers[j])
            on conflict (session, id) do update set kind = excluded.kind, stage = excluded.stage, body = excluded.body
            returning senders into o_senders;
            if o_senders <> '{}' then
                o_record := j - v_first;
                return next;
            end if;
        end loop;
    end loop;
end $$;
