-- The calls that acquire and release. Each gets the lock l and the claim c.
--
-- Flags: w the caller waits      q it takes a place in the queue
--        l it is listening       c it need not wait for its turn
--        t it wants a token      p the token counter is permanent
--        g the restart guard     s release without waking anybody
--        v try the commands first   x pass the lock to text, for a ticket
--        b it wants a block of tokens     m it wants them in its grant message
--        j it expects to wait             u it expects nobody to be waiting
-- On a release, t says only that the token counter is declared.
local verb = {}

local function flagged(c, flag)
  return find(c.flags, flag, 1, true) ~= nil
end

local uptime
local function young(c)
  if flagged(c, 'g') then
    uptime = uptime or tonumber(string.match(call('info', 'server'), 'uptime_in_seconds:(%d+)'))
    -- The count of seconds may be nearly one too high.
    return (uptime - 1) * 1000 < tonumber(c.text)
  end
end

local function granted(l, c, mode, again)
  local first, last = 0, 0
  if flagged(c, 't') then
    first, last = mint(l.key, c.flags)
  end
  kinds[mode].take(l, c, c.ms)
  return again and {'again', first, last} or last > 0 and {'token', first, last} or 1
end

-- heldOff returns how long a claim that fits must stand back all the same.
local function heldOff(l, c)
  local open = not l.state and flagged(c, 'w') and noted(l, 'open')
  local writer = c.mode == 'read' and noted(l, 'writer')
  local left = math.max(open or 0, writer or 0) - now()
  return left > 0 and left
end

-- acquire: number is the ask's sequence number, text the restart guard in ms.
-- Replies 1 or {'token', first, last}; {'again', first, last} to one who held it already;
-- {'busy', ms to wait at most or 0, holder, 1 if newly queued, the key, 1 if unfinished, state};
-- {'limit', the semaphore's}; {'young'}.
function verb.acquire(l, c)
  if young(c) then
    return {'young'}
  end
  look(l)
  local mode = holds(l, c.owner)
  if mode then
    return granted(l, c, mode, true)
  elseif l.state == 'semaphore' and c.mode == 'semaphore' and l.limit ~= c.extra then
    return {'limit', l.limit}
  end

  local cuts = flagged(c, 'c')
  local pause = not cuts and fits(l, c) and heldOff(l, c)
  if not pause and (cuts or advance(l, c.owner)) and fits(l, c) then
    local reply = granted(l, c, c.mode)
    if leave(l, c.owner) then
      advance(l)
    elseif c.mode == 'write' then
      call('hdel', l.waiters, 'writer')
    end
    return reply
  end

  local joined = flagged(c, 'q') and join(l, c)
  if c.mode == 'write' and l.state == 'read' and flagged(c, 'w') and not flagged(c, 'q') then
    note(l, 'writer', int(now() + LIVENESS))
  end
  local left = pause or l.state and l.ttl or 0
  if l.state == 'semaphore' and flagged(c, 'w') then
    left = math.min(left, kinds.semaphore.firstLapse(l))
  end
  return {'busy', left, l.state and l.holder or '', joined and 1 or 0, l.key, l.unfinished and 1 or 0, l.state or ''}
end

-- swap puts another owner in a holder's place, for ms.
local function swap(l, mode, from, to, ms)
  local count = mode == 'semaphore' and call('hget', l.key, from) or '1'
  local heir = {owner = to, mode = mode, count = count, extra = mode == 'semaphore' and l.limit or 0}
  kinds[mode].drop(l, from)
  kinds[mode].take(l, heir, ms)
end

-- held returns the mode in which the claim holds the lock, if it does. A transfer
-- that was given up may have run all the same. The claim then holds under the
-- ticket's owner, which is its text, and goes by that name for this call.
local function held(l, c)
  local mode = holds(l, c.owner)
  if not mode and c.text ~= '' then
    c.owner = c.text
    return holds(l, c.owner)
  end
  return mode
end

-- release removes an owner, whether it holds or waits. With ms above zero the
-- lock stays taken for that long, under a name that no renewal knows.
function verb.release(l, c)
  local waited = leave(l, c.owner)
  local writer = c.mode == 'write' and not flagged(c, 's') and call('hdel', l.waiters, 'writer') == 1
  look(l)
  local mode = held(l, c)
  if not mode then
    if waited then
      advance(l)
    elseif writer then
      announce(l, 'write')
    end
    return 0
  elseif c.ms > 0 then
    swap(l, mode, c.owner, string.match(c.owner, '^[^|]*') .. ':kept', c.ms)
  else
    kinds[mode].drop(l, c.owner)
    if not flagged(c, 's') then
      return passOn(l, mode)
    end
  end
  return 1
end

-- force is a release by somebody else.
verb.force = verb.release

-- released finishes a release that has found waiters or other readers. The holder has
-- left by now, so a user who may not run the queue's commands leaves it to them to ask.
function verb.released(l, c)
  local served, reply = pcall(function()
    if c.mode == 'write' then
      call('hdel', l.waiters, 'writer')
    elseif c.mode == 'read' then
      look(l)
    end
    return passOn(l, c.mode)
  end)
  return served and reply or announce(l, c.mode) and 2 or 1
end

-- announced finishes a release that knew of no waiter, but was heard.
function verb.announced(l, c)
  pcall(function()
    return yieldToExternal(l, c.mode) or advance(l)
  end)
  return 2
end

return function(name, index, key, stem, mode, owner, ms, detail)
  local flags, count, extra, number, text = match(detail, '^(%a*) (%d+) (%d+) (%d+) (.*)$')
  if not verb[name] then
    --[[ include holder.lua ]]
  end
  return verb[name](
    {key = key, stem = stem, flags = flags, sentStem = KEYS[2 * index], queue = stem .. 'queue', waiters = stem .. 'waiters'},
    {
      index = index, mode = mode, owner = owner, lease = ms, ms = tonumber(ms), detail = detail,
      flags = flags, count = count, extra = tonumber(extra), number = number, text = text,
    })
end
