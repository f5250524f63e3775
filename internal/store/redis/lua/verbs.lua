-- The calls that acquire and release. Each gets the lock l and the claim c.
--
-- Flags: w the caller waits      q it takes a place in the queue
--        l it is listening       c it need not wait for its turn
--        t it wants a token      p the token counter is permanent
--        k it only confirms      s release without waking anybody
--        v try the commands first   x pass the lock to text, for a ticket
--        b it wants a block of tokens     m it wants them in its grant message
--        j it expects to wait             u it expects nobody to be waiting
--        r it may have a record           f wake Redisson's fair queue too
--        o it is for work done once       n a leader's owner is text from now on
--        e it upgrades the reader in text z its limit may differ from others'
--        y the tokens that it was given are unused     g it is an upgradeable reader's
--        h it is sent alone, and reads a large result     d its work has failed
-- On a release, t says only that the token counter is declared.
local verb = {}

local function once()
  --[[ include once.lua ]]
end

local function granted(l, c, mode, again)
  local first, last, was = 0, 0, 0
  if flagged(c, 't') then
    first, last, was = mint(braced(l.key), c.flags)
  end
  kinds[mode].take(l, c, c.ms)
  if again or last > 0 or flagged(c, 'o') then
    return {again and 'again' or 'token', first, last, was, flagged(c, 'o') and now() or 0}
  end
  return 1
end

-- newer reports whether one client has made owner after other. owner.go gives the serial's form.
local function newer(owner, other)
  local function count(name)
    local digits = match(name, ':0(%d+):')
    for _ = 1, 3 do
      digits = string.sub(digits, string.sub(digits, 1, 1) + 2)
    end
    return tonumber(digits)
  end
  return count(owner) > count(other)
end

-- upgrade lets a writer in beside the reader in text, once no other is left.
local function upgrade(l, c)
  -- A writer beside that reader is its earlier upgrade, whose release is late or was overtaken.
  for i = 1, l.state == 'write' and #l.fields == 6 and 6 or 0, 2 do
    local earlier = match(l.fields[i], '^(.*):write$')
    if earlier and newer(c.owner, earlier) then
      kinds.write.drop(l, earlier)
      break
    end
  end
  if l.state ~= 'read' or call('hlen', l.key) > 2 then
    note(l, 'upgrade', '1')
    return false
  end
  local reply = granted(l, c, 'write')
  leave(l, c.owner)
  call('hdel', l.waiters, 'upgrade', 'writer')
  keepRecord(l.records, c.owner, 0, int(l.ttl)) -- The hash's TTL may be the reader's, and not tell the age.
  return reply
end

-- heldOff returns how long a claim that fits must stand back all the same.
local function heldOff(l, c)
  local open = not l.state and flagged(c, 'w') and noted(l, 'open')
  local writer = c.mode == 'read' and noted(l, 'writer')
  local left = math.max(open or 0, writer or 0) - now()
  return left > 0 and left
end

-- acquire: number is the ask's sequence number. text is the reader for e; once.lua has it for o.
-- Without e it may end with a word that is only for those who inspect the queue.
-- Replies 1 or {'token', first, last, the counter before, the time for o}; the same with 'again' to one who
-- held it already; 0 if the reader to upgrade has gone, or for k the owner itself;
-- {'busy', ms to wait at most or 0, holder, 1 if newly queued, the key, 1 if unfinished, state};
-- {'limit', the semaphore's}; for o, what once.recall does.
function verb.acquire(l, c)
  local finished = flagged(c, 'o') and once().recall(l, c)
  if finished then
    return finished
  end
  look(l)
  local mode = holds(l, c.owner)
  if flagged(c, 'k') and not mode then
    return 0
  elseif mode then
    return granted(l, c, mode, true)
  elseif l.state == 'semaphore' and c.mode == 'semaphore' and l.limit ~= c.extra and not flagged(c, 'z') then
    return {'limit', l.limit}
  end
  local upgraded = flagged(c, 'e') and upgrade(l, c)
  if upgraded then
    return upgraded
  end

  local cuts = flagged(c, 'c') or flagged(c, 'e')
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

-- drop removes a holder, and its record if it may have one.
local function drop(l, mode, owner)
  kinds[mode].drop(l, owner)
  if flagged(l, 'r') then
    pcall_('hdel', l.records, owner)
  end
end

-- swap puts another owner in a holder's place, for ms. It gets the holder's record, which
-- without one is that of a hold of the given age.
local function swap(l, mode, from, to, ms, age)
  local count = mode == 'semaphore' and call('hget', l.key, from) or '1'
  local successor = {owner = to, mode = mode, count = count, extra = mode == 'semaphore' and l.limit or 0}
  local since, label, revoked = match(recordOf(l.records, from, age), '^(%S*) (%S*) (.*)$')
  kinds[mode].drop(l, from)
  kinds[mode].take(l, successor, ms)
  pcall_('hdel', l.records, from)
  pcall_('hset', l.records, to, since .. ' ' .. (labelOf(to) or label) .. ' ' .. revoked)
  pcall_('pexpire', l.records, int(l.ttl))
end

-- termOf is what all the owners of one leader's term have in common: the client and the token.
-- A token makes one term, and only a new value gives that another such owner.
local function termOf(owner)
  local client, token = match(owner, '^([^:]*):[^|]*|([1-9]%d*)|')
  return client and client .. token
end

-- held returns the mode in which the claim holds the lock, if it does. A transfer
-- that was given up may have run all the same. The claim then holds under the
-- ticket's owner, which is its text, and goes by that name for this call. So does
-- a leader that has changed its value, under whichever name it has now.
local function held(l, c)
  local mode = holds(l, c.owner)
  local term = not mode and l.state == 'mutex' and termOf(c.owner)
  if term and term == termOf(l.holder) then
    c.owner = l.holder
    return 'mutex'
  elseif not mode and c.text ~= '' then
    c.owner = c.text
    return holds(l, c.owner)
  end
  return mode
end

-- release removes an owner, whether it holds or waits. With ms above zero the lock stays
-- taken for that long, under a name that no renewal knows, and number is the hold's age.
-- With the flag y, number is the last token that the owner was given, and text the counter before that.
function verb.release(l, c)
  if flagged(c, 'o') then
    return once().finish(l, c, held, drop)
  end
  local owner, waited = c.owner, leave(l, c.owner)
  local writer = c.mode == 'write' and not flagged(c, 's') and call('hdel', l.waiters, 'writer') == 1
  if flagged(c, 'e') then
    call('hdel', l.waiters, 'upgrade')
  end
  look(l)
  local mode = held(l, c)
  if not mode then
    if flagged(c, 'r') then
      pcall_('hdel', l.records, owner)
    end
    if waited then
      advance(l)
    elseif writer then
      announce(l, 'write')
    end
    return 0
  elseif c.ms > 0 then
    swap(l, mode, c.owner, match(c.owner, '^[^|]*') .. ':kept', c.ms, c.number)
  else
    drop(l, mode, c.owner)
    -- It has had the lock since it was given them, so nobody else has a later token.
    local counter = flagged(c, 'y') and 'redisson_lock_token:' .. braced(l.key)
    if counter and call('get', counter) == c.number then
      if c.text == '0' then
        call('del', counter)
      else
        call('set', counter, c.text, 'keepttl')
      end
    end
    if not flagged(c, 's') then
      return passOn(l, mode)
    end
  end
  return 1
end

-- force is a release by somebody else. It takes an upgrade's read with it.
function verb.force(l, c)
  l.forced = true
  return verb.release(l, c)
end

-- released finishes a release that has found waiters or other readers. The holder has
-- left by now, so a failure on the queue's keys leaves it to them to ask.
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
  if name == 'inspect' then
    --[[ include inspect.lua ]]
  elseif name == 'awaited' then
    --[[ include awaits.lua ]]
  elseif name == 'forget' then
    verb.forget = once().forget
  elseif not verb[name] then
    --[[ include holder.lua ]]
  end
  local serve = verb[name]
  if find(flags, name == 'acquire' and '[ge]' or 'g') then
    serve = (function()
      --[[ include gate.lua ]]
    end)()
  end
  return serve(
    {
      key = key, stem = stem, flags = flags, sentStem = KEYS[2 * index],
      queue = stem .. 'queue', waiters = stem .. 'waiters', records = stem .. 'records',
    },
    {
      index = index, mode = mode, owner = owner, lease = ms, ms = tonumber(ms), detail = detail,
      flags = flags, count = count, extra = tonumber(extra), number = number, text = text,
    })
end
