-- Reading a lock.
--
-- A lock is a table with key, stem, the flags of the call and, once looked at, state: nil when free,
-- or 'mutex', 'read', 'write', 'semaphore' or 'plain' (somebody's SET NX PX).
-- Each state and mode has an entry in kinds, with these functions:
--   look(l)          drop holders whose own lease is over; true to be read again
--   fits(l, c)       whether claim c can be granted now
--   holds(l, owner)  the mode in which owner holds the lock, if it does
--   take(l, c, ms)   add c as a holder, or renew it, for at least ms
--   drop(l, owner)   remove a holder
--   describe(l, field)  the field's owner and its lease left
local kinds = {}
local SAMPLE = 6
-- No call reads or removes more than about this many holders or waiters. One that
-- stops short sets l.unfinished, and its caller asks again at once.
local PAGE = 256

local function wrong(why)
  error({err = 'WRONGTYPE ' .. why})
end

local function flagged(c, flag)
  return find(c.flags, flag, 1, true) ~= nil
end

local function grow(l, ms)
  if not l.state or l.ttl < ms then
    call('pexpire', l.key, int(ms))
    l.ttl = ms
  end
end

-- page returns some of a hash's fields and values, and the cursor of the rest, which
-- is '0' at the end. A small hash is read whole.
local function page(key, cursor)
  if cursor == '0' and call('hlen', key) <= PAGE then
    return call('hgetall', key), '0'
  end
  local scanned = pcall_('hscan', key, cursor, 'count', PAGE)
  if scanned.err then
    error({err = scanned.err .. ' (HSCAN)'}) -- Not every server names the command that it refuses.
  end
  return scanned[2], scanned[1]
end

-- classify sets l.state from some of the hash's fields, which must be a lock's.
local function classify(l, fields, whole)
  local mode
  l.fields, l.whole, l.holder = fields, whole, nil
  for i = 1, #fields, 2 do
    if fields[i] == 'mode' then
      mode = fields[i + 1]
    elseif find(fields[i], OWNER) and find(fields[i + 1], '^%d+$') then
      l.holder = fields[i]
    else
      wrong('the key is a hash that is not a lock')
    end
  end
  if not mode and not whole then
    mode = call('hget', l.key, 'mode')
  end
  if not mode or mode == 'read' or mode == 'write' then
    l.state = mode or 'mutex'
  else
    local used, limit = string.match(mode, '^semaphore (%d+)/(%d+)$')
    l.state, l.used, l.limit = used and 'semaphore', tonumber(used), tonumber(limit)
  end
  if not l.state or not l.holder then
    wrong('the key is a hash that is not a lock')
  end
end

-- look reads the lock. It takes a sample of the fields, so that its cost does
-- not grow with the number of holders, or with a stranger's hash.
local function look(l)
  l.state, l.ttl = nil, call('pttl', l.key)
  if l.ttl == -2 then
    return
  elseif l.ttl == -1 then
    wrong('the key has no expiry, so it is not a lock')
  end
  local fields = pcall_('hrandfield', l.key, '6', 'withvalues')
  if fields.err then
    local what = call('type', l.key).ok
    if what == 'hash' then
      error(fields)
    elseif what ~= 'string' then
      wrong('the key is a ' .. what)
    end
    l.state = 'plain'
  elseif #fields > 0 then
    classify(l, fields, #fields < 2 * SAMPLE)
    local kind = kinds[l.state]
    if kind.look and not l.passive and kind.look(l) then
      l.sampled = (l.sampled or 0) + SAMPLE
      if l.sampled < PAGE then
        return look(l)
      end
      l.unfinished = true
    end
  end
end

local function holds(l, owner)
  return kinds[l.state] and kinds[l.state].holds(l, owner)
end

local function fits(l, c)
  return not l.state or l.state == c.mode and kinds[c.mode].fits(l, c)
end

local function never()
  return false
end
