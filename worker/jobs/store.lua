-- Every change to a job, as one script, so that each is atomic and uses Redis's own clock.
-- ARGV holds the action, the key prefix, the job's id, and then the action's own arguments.
local action, prefix, id = ARGV[1], ARGV[2], ARGV[3]
local job, events = prefix .. 'job:' .. id, prefix .. 'events:' .. id
local queued, leases, ended = prefix .. 'queued', prefix .. 'leases', prefix .. 'ended'
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function get(field) return redis.call('HGET', job, field) end

-- A key of the job's team. The default team's keys have no suffix.
local function team_key(name)
  local team = get('team')
  return prefix .. name .. (team and ':' .. team or '')
end

local function announce(kind, data)
  redis.call('XADD', events, 'MAXLEN', '~', 2000, '*', 'kind', kind, 'data', data)
end

local function move(status)
  redis.call('HSET', job, 'status', status)
  redis.call('ZREM', queued, id)
  redis.call('ZREM', leases, id)
  redis.call('SREM', team_key('waiting'), id)
  if status == 'queued' then
    redis.call('ZADD', queued, 0, id) -- A score of 0 means that it is due to be sent.
    redis.call('SADD', team_key('waiting'), id)
  elseif status ~= 'running' then
    redis.call('HSET', job, 'finished', now)
    redis.call('ZADD', ended, now, id)
    redis.call('HINCRBY', prefix .. 'outcomes', get('kind') .. ' ' .. status, 1)
  end
  announce('status', cjson.encode({status = status, attempts = tonumber(get('attempts'))}))
end

-- The attempt number is the lease's fencing token. See lease.py.
local function has_lease(attempt) return get('status') == 'running' and get('attempts') == attempt end

-- A job that has begun to publish gets one more attempt, which will probably find its model stored.
local function requeue(reason, most_crashes)
  if reason ~= '' then
    local crashes = redis.call('HINCRBY', job, 'crashes', 1)
    if crashes >= tonumber(most_crashes) + (get('publishing') and 1 or 0) then
      redis.call('HSET', job, 'error', 'The job stopped without a result ' .. crashes .. ' times. Last, ' .. reason)
      return move('failed')
    end
  end
  move('queued')
end

local actions = {}

-- The arguments are the job's fields and their values, in turn. A restored job brings its own time of creation.
function actions.create(...)
  if get('status') then return 0 end
  redis.call('HSET', job, 'created', now, ...)
  redis.call('ZADD', team_key('jobs'), redis.call('INCR', team_key('count')), id)
  if get('idempotency') then redis.call('HSET', team_key('idempotency'), get('idempotency'), id) end
  move('queued')
  redis.call('ZADD', queued, get('created'), id)
  return 1
end

function actions.claim(lease)
  if get('status') ~= 'queued' then return 0 end
  local attempt = redis.call('HINCRBY', job, 'attempts', 1)
  redis.call('HSET', job, 'started', now)
  redis.call('HDEL', job, 'progress')
  move('running')
  redis.call('ZADD', leases, now + lease, id)
  return attempt
end

function actions.renew(attempt, lease)
  if not has_lease(attempt) then return 0 end
  redis.call('ZADD', leases, now + lease, id)
  return 1
end

function actions.report(attempt, progress)
  if not has_lease(attempt) then return 0 end
  redis.call('HSET', job, 'progress', progress)
  announce('progress', progress)
  return 1
end

function actions.holds(attempt) return has_lease(attempt) and 1 or 0 end

-- Counts from 1 in each attempt. See parts.py.
function actions.draw_part(attempt)
  if not has_lease(attempt) then return 0 end
  return redis.call('HINCRBY', job, 'parts of attempt ' .. attempt, 1)
end

function actions.begin_publishing(attempt, lease)
  if not has_lease(attempt) then return 0 end
  redis.call('HSET', job, 'publishing', attempt)
  return actions.renew(attempt, lease)
end

function actions.finish(attempt, status, field, value)
  if not has_lease(attempt) then return 0 end
  redis.call('HSET', job, field, value)
  move(status)
  return 1
end

function actions.abort(attempt, reason)
  if get('publishing') == attempt then return 0 end
  return actions.finish(attempt, 'failed', 'error', reason)
end

function actions.release(attempt, reason, most_crashes)
  if not has_lease(attempt) then return 0 end
  requeue(reason, most_crashes)
  return 1
end

function actions.expire(reason, most_crashes)
  local deadline = redis.call('ZSCORE', leases, id)
  if not deadline or tonumber(deadline) > now then return 0 end
  requeue(reason, most_crashes)
  return 1
end

-- Grants one caller the right to send a queued job again, if it was last sent long enough ago.
function actions.resend(seconds)
  local sent = redis.call('ZSCORE', queued, id)
  if not sent or tonumber(sent) > now - seconds then return 0 end
  redis.call('ZADD', queued, now, id)
  return 1
end

function actions.cancel()
  local status = get('status')
  if (status ~= 'queued' and status ~= 'running') or get('publishing') then return 0 end
  move('cancelled')
  return 1
end

function actions.delete()
  local status = get('status')
  if not status or status == 'queued' or status == 'running' then return 0 end
  if get('idempotency') then redis.call('HDEL', team_key('idempotency'), get('idempotency')) end
  redis.call('ZREM', team_key('jobs'), id)
  redis.call('ZREM', ended, id)
  redis.call('DEL', job, events)
  return 1
end

return actions[action](unpack(ARGV, 4))
