-- A read-write lock is Redisson's RReadWriteLock: a hash of 'mode', and
-- owner -> count for a reader or owner:write -> count for the writer. A reader's
-- own lease is the TTL of a string beside the hash.
--
-- A writer's claim has count writes and extra reads; a reader's has count reads.
--
-- An upgrade is a writer with an owner of its own, which comes in beside the only reader. That
-- reader stays in the hash. So no late copy of one of its calls can take the write away.

local function readKey(l, owner, i)
  return braced(l.key) .. ':' .. owner .. ':rwlock_timeout:' .. i
end

-- Redisson 3 renews the strings of only one of a client's read locks, so a reader
-- of theirs counts as live for as long as the hash does. Our owners have an @.
local function readLeft(l, owner)
  return find(owner, '@', 1, true) and call('pttl', readKey(l, owner, 1)) or l.ttl
end

-- Redisson keeps a string for each nested read. We keep the first alone, which
-- is enough for both sides, since only the longest counts.
-- The string comes first: an ACL may refuse it, and a script is not rolled back.
local function putRead(l, owner, count, ms)
  local key = readKey(l, owner, 1)
  if call('pttl', key) < ms and ms > 0 then
    call('set', key, '1', 'px', int(ms))
  end
  call('hset', l.key, owner, count)
end

local function dropRead(l, owner)
  local count = call('hget', l.key, owner)
  if count then
    for i = 1, find(owner, '@', 1, true) and 1 or math.min(tonumber(count), 1000) do
      call('del', readKey(l, owner, i))
    end
    call('hdel', l.key, owner)
  end
end

local function empty(l)
  if call('hlen', l.key) <= 1 then
    call('del', l.key)
    l.state = nil
  end
  return not l.state
end

kinds.read = {
  -- One live reader is enough to know, so a sample will do. Looking again
  -- after a sample of dead ones costs each reader one visit in its life.
  look = function(l)
    local longest = -1
    for i = 1, #l.fields, 2 do
      local owner = l.fields[i]
      if owner ~= 'mode' then
        local left = readLeft(l, owner)
        if left < 0 then
          call('hdel', l.key, owner)
        elseif left > longest then
          longest, l.holder = left, owner
        end
      end
    end
    if longest < 0 then
      return not empty(l)
    elseif l.whole and longest + 1 < l.ttl then
      l.ttl = longest + 1
      call('pexpire', l.key, int(l.ttl))
    end
  end,

  fits = function()
    return true
  end,

  holds = function(l, owner)
    return call('hexists', l.key, owner) == 1 and readLeft(l, owner) >= 0 and 'read'
  end,

  take = function(l, c, ms)
    -- A renewal from before a downgrade may arrive after it, with no reads.
    putRead(l, c.owner, c.mode == 'write' and math.max(c.extra, 1) or c.count, ms)
    if not l.state then
      call('hset', l.key, 'mode', 'read')
    end
    grow(l, ms)
    l.state, l.holder = l.state or 'read', c.owner
  end,

  drop = function(l, owner)
    dropRead(l, owner)
    if not empty(l) then
      look(l)
    end
  end,

  describe = function(l, field)
    return field, readLeft(l, field)
  end,
}

kinds.write = {
  fits = never,

  holds = function(l, owner)
    return call('hexists', l.key, owner .. ':write') == 1 and 'write' or kinds.read.holds(l, owner)
  end,

  take = function(l, c, ms)
    local held, downgrade = l.state, c.count == '0'
    call('hset', l.key, 'mode', 'write', c.owner .. ':write', c.count)
    grow(l, ms)
    l.state, l.holder = 'write', c.owner
    if c.extra > 0 then
      putRead(l, c.owner, c.extra, l.ttl)
    elseif held then
      dropRead(l, c.owner)
    end
    if downgrade then
      call('hdel', l.key, c.owner .. ':write')
      call('hset', l.key, 'mode', 'read')
      l.state = 'read'
    end
  end,

  drop = function(l, owner)
    dropRead(l, owner)
    call('hdel', l.key, owner .. ':write')
    if l.forced or empty(l) then
      call('del', l.key)
      l.state = nil
    else
      call('hset', l.key, 'mode', 'read')
      look(l)
    end
  end,

  describe = function(l, field)
    return string.match(field, '^(.*):write$'), l.ttl
  end,
}
