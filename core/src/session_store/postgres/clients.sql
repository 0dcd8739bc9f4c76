-- What any process may do. Each function is called as one statement, so a paused process never holds a lock, and a
-- pooler in transaction mode changes nothing. The plans are cached while the tables may be tiny, hence the settings.

create function midrun.hash(p_label text) returns bytea language sql stable
as $$ select sha256(convert_to(p_label, 'UTF8')) $$;

create function midrun.has_labels(p_key bigint, p_labels text[]) returns boolean
language plpgsql stable set enable_seqscan = off set jit = off as $$
declare
    v_label text;
begin
    foreach v_label in array p_labels loop
        perform from midrun.labels where label = midrun.hash(v_label) and session = p_key;
        if not found then
            return false;
        end if;
    end loop;
    return true;
end $$;

create function midrun.erase(p_key bigint) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    delete from midrun.sessions where key = p_key;
    delete from midrun.labels where session = p_key;
    delete from midrun.changes where session = p_key;
    delete from midrun.checkpoints where session = p_key;
    delete from midrun.requests where session = p_key;
end $$;

-- The session's row, made if there is none. One that nothing has been written to is made afresh for other metadata.
create function midrun.reserve(p_id text, p_metadata text, p_labels text[]) returns midrun.sessions
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    s midrun.sessions;
begin
    loop
        select * into s from midrun.sessions where id = p_id;
        if s.number = 0 then
            select * into s from midrun.sessions where id = p_id for update;
        end if;
        if s.key is null then
            insert into midrun.sessions (id, metadata) values (p_id, p_metadata) on conflict do nothing returning * into s;
            if found then
                insert into midrun.labels select midrun.hash(label), s.key from unnest(p_labels) label;
                return s;
            end if;
        elsif s.number > 0 or s.busy or s.metadata = p_metadata
            or exists (select from midrun.requests where session = s.key and stage = 'pending') then
            return s;
        else
            perform midrun.erase(s.key);
        end if;
    end loop;
end $$;

create function midrun.send(
    p_id text, p_metadata text, p_labels text[], p_key bigint, p_request text, p_kind text, p_body text,
    p_timeout_ms bigint, p_sender bigint, p_may_claim boolean,
    out o_verdict text, out o_key bigint, out o_worker bigint, out o_body text
) language plpgsql set enable_seqscan = off set jit = off as $$
declare
    s midrun.sessions;
    r midrun.requests;
    v_deadline timestamptz := clock_timestamp() + p_timeout_ms * interval '1 ms';
begin
    if p_key is null then
        s := midrun.reserve(p_id, p_metadata, p_labels);
    else
        select * into s from midrun.sessions where key = p_key;
    end if;
    o_key := s.key;
    o_worker := s.worker;
    if s.key is null then
        o_verdict := 'gone';
        return;
    elsif not midrun.has_labels(s.key, p_labels) then
        o_verdict := 'mismatch';
        return;
    elsif p_may_claim and (not s.busy or s.worker is null)
        and not exists (select from midrun.requests where session = s.key and id = p_request) then
        -- The row is made again if a crash loses it.
        perform set_config('synchronous_commit', 'off', true);
        o_verdict := 'vacant';
        return;
    end if;

    insert into midrun.requests as old (session, id, kind, stage, body, deadline, senders)
    values (s.key, p_request, p_kind, 'pending', p_body, v_deadline, array[p_sender])
    on conflict (session, id) do update set
        stage = case old.stage when 'not_run' then 'pending' else old.stage end,
        body = case old.stage when 'not_run' then excluded.body else old.body end,
        place = case old.stage when 'not_run' then excluded.place else old.place end,
        taken = case old.stage when 'not_run' then null else old.taken end,
        deadline = greatest(old.deadline, v_deadline),
        senders = array_remove(old.senders, p_sender) || p_sender
    where old.stage <> 'answered' and old.kind = p_kind
    returning stage into o_verdict;
    if not found then
        select * into r from midrun.requests where session = s.key and id = p_request;
        o_verdict := case r.kind when p_kind then 'answered' else 'reused' end;
        o_body := case r.kind when p_kind then r.body else r.kind end;
    end if;
end $$;

-- How requests stand. It drops those whose time is up, unless a live worker has taken them.
create function midrun.follow(p_keys bigint[], p_requests text[]) returns table (o_stage text, o_body text)
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    s midrun.sessions;
    v_late boolean;
begin
    for i in 1 .. cardinality(p_keys) loop
        select stage, case when stage in ('answered', 'not_run') then body end, deadline <= clock_timestamp()
        into o_stage, o_body, v_late
        from midrun.requests where session = p_keys[i] and id = p_requests[i];
        select * into s from midrun.sessions where key = p_keys[i];
        if s.key is null then
            o_stage := 'gone';
        elsif o_stage is null then
            o_stage := 'dropped';
        elsif o_stage = 'pending' and v_late then
            delete from midrun.requests where (session, id) in (
                select session, id from midrun.requests r
                where session = s.key and id = p_requests[i] and stage = 'pending' and deadline <= clock_timestamp()
                    and not exists (
                        select from midrun.workers
                        where address = s.worker and r.taken = s.token and not dead and seen + lease > clock_timestamp())
                for update skip locked);
            if found then
                o_stage := 'dropped';
            end if;
        elsif o_stage = 'accepted' and not s.busy then
            -- Its work has ended, and the worker may have died before it could say how.
            update midrun.sessions set busy = true, worker = null
            where key = (select key from midrun.sessions where key = s.key and not busy for update skip locked);
        end if;
        return next;
    end loop;
end $$;

-- With streams, they also become watchers of those sessions, or stay so.
create function midrun.look(p_ids text[], p_streams bigint[], p_address bigint) returns table (
    o_key bigint, o_metadata text, o_number bigint, o_token bigint, o_holder bigint, o_has_work boolean
) language plpgsql set enable_seqscan = off set jit = off as $$
begin
    for i in 1 .. cardinality(p_ids) loop
        if p_streams[i] is not null and not exists (
            select from midrun.watchers where stream = p_streams[i] and expires > now() + interval '10 s'
        ) then
            insert into midrun.watchers values (p_streams[i], p_ids[i], p_address, now() + interval '20 s')
            on conflict (stream) do update set expires = excluded.expires;
        end if;
        select key, metadata, number, token,
            (select address from midrun.workers
                where busy and address = worker and not dead and seen + lease > clock_timestamp()),
            busy or exists (select from midrun.requests where session = key and stage = 'pending')
        into o_key, o_metadata, o_number, o_token, o_holder, o_has_work
        from midrun.sessions where id = p_ids[i];
        return next;
    end loop;
end $$;

-- Makes a session whole. False if the id is taken, other than by this same request.
create function midrun.make(
    p_id text, p_metadata text, p_labels text[], p_request text, p_answer text, p_number bigint, p_body text
) returns boolean language plpgsql set enable_seqscan = off set jit = off as $$
declare
    s midrun.sessions := midrun.reserve(p_id, p_metadata, p_labels);
begin
    if s.number > 0 or s.busy or s.metadata <> p_metadata then
        return exists (select from midrun.requests where session = s.key and id = p_request and kind = 'fork');
    end if;
    update midrun.sessions set number = p_number, updated = clock_timestamp(), token = null where key = s.key;
    insert into midrun.changes values (s.key, p_number, p_body);
    insert into midrun.requests (session, id, kind, stage, body) values (s.key, p_request, 'fork', 'answered', p_answer)
    on conflict do nothing;
    return true;
end $$;

create function midrun.remove(
    p_id text, p_labels text[], out o_verdict text, out o_key bigint, out o_concerned bigint[]
) language plpgsql set enable_seqscan = off set jit = off as $$
declare
    s midrun.sessions;
    v_open boolean;
begin
    select * into s from midrun.sessions where id = p_id for update;
    o_key := s.key;
    v_open := exists (select from midrun.requests where session = s.key and stage = 'pending');
    if s.key is null then
        o_verdict := 'absent';
    elsif not midrun.has_labels(s.key, p_labels) then
        o_verdict := case when s.number > 0 or s.busy or v_open then 'mismatch' else 'absent' end;
    else
        o_verdict := case when s.number > 0 or s.busy or v_open then 'removed' else 'absent' end;
        o_concerned := array(
            select unnest(senders) from midrun.requests where session = s.key and stage in ('pending', 'accepted')
            union select address from midrun.watchers where id = p_id
            union select s.worker where s.worker is not null);
        perform midrun.erase(s.key);
    end if;
end $$;

-- A process holds the advisory lock of its address for as long as it listens. The address 0 is every worker.
create function midrun.post(p_addresses bigint[], p_bodies text[]) returns void language plpgsql as $$
declare
    v_address bigint;
    v_addresses bigint[];
begin
    for i in 1 .. cardinality(p_addresses) loop
        v_addresses := array[p_addresses[i]];
        if p_addresses[i] = 0 then
            v_addresses := array(select address from midrun.workers where not dead);
        end if;
        foreach v_address in array v_addresses loop
            if pg_try_advisory_xact_lock_shared(v_address) then
                insert into midrun.mail (address, body) values (v_address, p_bodies[i]);
            else
                perform pg_notify('midrun_' || v_address, p_bodies[i]);
            end if;
        end loop;
    end loop;
end $$;
