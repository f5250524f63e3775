-- Reads the marker, and dates in it any loss of data that it has not recorded yet.
--
-- Keys: the marker. marker.go names its fields.
-- Arguments: the marker that the client last read here, or '';
--   the grace period, the lock-delay and the long grace period, in milliseconds;
--   the run id of a process that is known to sync each write, or the same after a ! if it is known not to;
--   'unacknowledged' if the client has found that the server refuses WAIT, or else '';
--   and 'quick' if the client can tell by itself that the process is the same, or else 'full'.
-- Replies: {'marker', the marker, the time, the key}, followed by 1 or 0 for whether there is an
--   append-only file if it has examined the server; {'foreign'} if the key holds something else;
--   or {'lacks', command, error}.
--
-- Running it twice is safe: the second run finds the loss recorded, and no wait is ever shortened.
local key, find, match, max = KEYS[1], string.find, string.match, math.max
local GRACE, DELAY, LEASE = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local WEEK, DAY = 604800000, 86400000
local UNKNOWN = '-'

local lacking
local function call(command, ...)
  local reply = redis.pcall(command, ...)
  if type(reply) == 'table' and reply.err then
    lacking = lacking or {'lacks', command, reply.err}
  end
  return reply
end

-- A section is empty where INFO is refused.
local sections = {}
local function section(name)
  if not sections[name] then
    local text = redis.pcall('info', name)
    sections[name] = type(text) == 'string' and text or ''
  end
  return sections[name]
end

local function info(name, field)
  return match(section(name), '\n' .. field .. ':(%S+)')
end

local time, stored = call('time'), call('get', key)
if lacking then
  return find(lacking[3], 'WRONGTYPE', 1, true) and {'foreign'} or lacking
end
local micros = time[1] * 1000000 + time[2]
local now = math.floor(micros / 1000)
local evicted = info('stats', 'evicted_keys') or '0'
if ARGV[7] == 'quick' and stored == ARGV[1] and match(stored, '^%S+ %S+ %S+ (%S+)') == evicted then
  return {'marker', stored, now, key}
end

local TIMES = {'writtenAt', 'startedAt', 'restartedAt', 'deletedAt', 'graceEnd', 'delayEnd', 'reclaimEnd'}

-- parse leaves out any fields that a later release has added.
local function parse(text)
  local words = {match(text or '', '^(%d+) (%S+) (%S+) (%d+) (%S+)' .. string.rep(' (%d+)', #TIMES))}
  if not words[1] then
    return nil
  end
  local m = {dataSet = words[1], process = words[2], replid = words[3], evicted = words[4]}
  m.evicts, m.durable, m.unacknowledged = find(words[5], 'e', 1, true), find(words[5], 'd', 1, true), find(words[5], 'u', 1, true)
  -- If the clock has gone back since, the waits must not grow by as much.
  local setBack = max(words[6] - now, 0)
  for i, name in ipairs(TIMES) do
    m[name] = max(words[5 + i] - setBack, 0)
  end
  return m
end

local function int(n)
  return string.format('%.0f', n)
end

local function format(m)
  local flags = '-' .. (m.evicts and 'e' or '') .. (m.durable and 'd' or '') .. (m.unacknowledged and 'u' or '')
  local text = m.dataSet .. ' ' .. m.process .. ' ' .. m.replid .. ' ' .. m.evicted .. ' ' .. flags
  for _, name in ipairs(TIMES) do
    text = text .. ' ' .. int(m[name])
  end
  return text
end

local old, known = parse(stored), parse(ARGV[1])
if stored and not old then
  return {'foreign'}
end
local uptime = tonumber(info('server', 'uptime_in_seconds'))
local process = uptime and info('server', 'run_id') or UNKNOWN
local appends = info('persistence', 'aof_enabled') == '1'

-- A restart from a snapshot sets the former replication id too, but has received nothing from a
-- primary. Redis 6.2 does not count that, and does not set the id on a restart.
local formerID = info('replication', 'master_replid2') or '0'
local promoted = find(formerID, '[^0]') and info('stats', 'total_net_repl_input_bytes') ~= '0'

local function delay(m, ms)
  m.deletedAt, m.delayEnd = now, max(m.delayEnd, now + ms)
end

local function grace(m, restartedAt)
  m.restartedAt, m.graceEnd = restartedAt, max(m.graceEnd, now + GRACE)
end

-- survived reports whether this process has all that the marker's had. A replica must have taken
-- over from that very primary: one in between may have lost data without anybody looking.
local function survived(m)
  if promoted then
    return formerID == m.replid and not m.unacknowledged
  end
  return m.durable and appends
end

local function hasRun(command)
  return find(section('commandstats'), 'cmdstat_' .. command, 1, true)
end

-- deleted reports whether this process has ever lost keys, or been given a marker from elsewhere.
local function deleted()
  return evicted ~= '0' or hasRun('flush') or hasRun('swapdb') or hasRun('restore')
end

-- begin returns the marker of a data set that may lack some of the locks that are held.
local function begin()
  local m = {dataSet = int(micros), process = process, replid = UNKNOWN, evicted = evicted}
  -- Waits that are running go on, even if their marker has been lost.
  local earlier = known and known.process == process and known or old or {}
  for _, name in ipairs(TIMES) do
    m[name] = earlier[name] or 0
  end
  m.startedAt, m.reclaimEnd = 0, 0
  if process == UNKNOWN then
    grace(m, now)
    return m
  end
  -- The uptime is a difference of whole seconds, so the process may be a second older or younger.
  m.startedAt = math.min((time[1] - uptime + 1) * 1000, now)
  local young = (uptime - 1) * 1000 < max(LEASE, GRACE)
  if known and known.process == process then
    delay(m, DELAY)
  elseif deleted() then
    -- It may have granted before it lost its marker, so nothing can be reclaimed.
    m.restartedAt = m.startedAt
    delay(m, (young or promoted or known) and GRACE or DELAY)
    if old then
      grace(m, m.startedAt)
    end
  elseif promoted or known and not young then
    grace(m, now) -- The server that it has replaced may have granted until now.
  elseif young or old then
    grace(m, m.startedAt)
    if young and (not old or old.process ~= UNKNOWN) then
      m.reclaimEnd = m.graceEnd
    end
  else
    m.restartedAt = m.startedAt
  end
  -- A marker that has come from a primary, or with its slot, has not been through this process's start.
  if old and (promoted or hasRun('restore')) then
    m.startedAt = 0
  end
  return m
end

local m = old
if not old then
  m = begin()
elseif process == UNKNOWN then
  -- This client cannot add to what others have found out.
elseif old.process == process then
  if old.evicted ~= evicted then
    delay(m, DELAY)
  end
elseif survived(old) then
  m.process, m.durable, m.reclaimEnd = process, nil, 0
  if old.evicts then
    delay(m, DELAY) -- The last evictions of the earlier process may have gone unseen.
  end
else
  m = begin()
end

if process ~= UNKNOWN then
  -- This client knows that there was a process before, whose holders may be cut off.
  if known and known.process ~= UNKNOWN and known.process ~= process and known.dataSet ~= m.dataSet then
    m.graceEnd = max(m.graceEnd, m.startedAt + LEASE)
    -- Once the time for reclaims is over somebody may have been granted, so it never begins again.
    if m.reclaimEnd > now then
      m.reclaimEnd = m.graceEnd
    end
  end
  m.replid, m.evicted = info('replication', 'master_replid') or UNKNOWN, evicted
  m.evicts = (info('memory', 'maxmemory_policy') or 'noeviction') ~= 'noeviction'
  m.unacknowledged = m.unacknowledged or ARGV[6] ~= ''
  m.durable = appends and (ARGV[5] == process or m.durable and ARGV[5] ~= '!' .. process)
end

local text = format(m)
if not stored or string.sub(stored, 1, #text) ~= text then
  m.writtenAt = now
  stored = format(m)
  call('pexpire', key, int(WEEK)) -- A full server lets a script write once it has begun with this.
  call('set', key, stored, 'px', int(WEEK))
elseif (tonumber(call('pttl', key)) or 0) < WEEK - DAY then
  call('pexpire', key, int(WEEK))
end
return lacking or {'marker', stored, now, key, appends and 1 or 0}
