-- The gate of a read-write lock is a mutex beside it, which upgradeable readers hold in turn. Two
-- upgrades would otherwise wait for each other's reads. A reader holds the gate under its own owner,
-- and for as long as it holds the read. One that is yet to get the read waits at the gate first, in
-- the gate's own queue, so that it holds up no plain reader.
--
-- The gate's count is READING once its holder has the read. Any other holder is still waiting for the
-- read, or is a client of format 2, whose gate has an owner of its own.
--
-- This file returns a function that serves a call with the flag g or e, around its verb.
local READING = '2'
local gate = {key = KEYS[2 * index] .. 'upgradeable', flags = ''}
gate.stem = stemOf(gate.key)
gate.queue, gate.waiters = gate.stem .. 'queue', gate.stem .. 'waiters'
look(gate)

-- followRead gives the gate the name and the lease of a reader that has it, or finds it free.
local function followRead(l, owner, formerly)
  if holds(l, owner) ~= 'read' or gate.state and gate.holder ~= owner and gate.holder ~= formerly then
    return false
  elseif gate.state and gate.holder ~= owner then
    kinds.mutex.drop(gate, formerly)
  end
  local _, left = kinds.read.describe(l, owner)
  kinds.mutex.take(gate, {owner = owner, count = READING}, left + 1)
  return true
end

local function acquireRead(l, c)
  look(l)
  if gate.state and gate.fields[2] == READING and not holds(l, gate.holder) then
    kinds.mutex.drop(gate, gate.holder) -- Its read has been broken or deleted.
    gate.holder = nil
  end
  local mayPass = holds(l, c.owner) or flagged(c, 'k') or gate.holder == c.owner
    or not gate.state and (flagged(c, 'c') or advance(gate, c.owner)) and not gate.state
  if not mayPass then
    leave(l, c.owner) -- It has lost the gate, and must not wait ahead of the one that has it now.
    local claim = {owner = c.owner, mode = 'mutex', lease = c.lease, detail = c.detail, flags = '', index = c.index}
    local queues = flagged(c, 'q')
    local joined = queues and join(gate, claim)
    return {
      'busy', gate.state and gate.ttl or 0, gate.holder or '', joined and 1 or 0,
      queues and gate.key or l.key, gate.unfinished and 1 or 0, queues and 'gate' or '',
    }
  end
  leave(gate, c.owner)
  local reply = verb.acquire(l, c)
  if not followRead(l, c.owner) and flagged(c, 'q') and (not gate.state or gate.holder == c.owner) then
    -- It keeps the gate as it keeps its place, by asking again.
    kinds.mutex.take(gate, {owner = c.owner, count = '1'}, LIVENESS)
  end
  return reply
end

-- text names the reader, and then the owner that a transfer may have put in its place.
local function acquireWrite(l, c)
  look(l)
  local reader, recipient = match(c.text, '^(%S*) ?(%S*)$')
  c.text = holds(l, reader) and reader or recipient
  return followRead(l, c.text, reader) and verb.acquire(l, c) or 0
end

return function(l, c)
  if name == 'acquire' then
    return (flagged(c, 'e') and acquireWrite or acquireRead)(l, c)
  end
  local owner, other = c.owner, c.text
  local reply = verb[name](l, c)
  if name ~= 'release' then
    followRead(l, c.owner, c.owner == owner and other or owner)
    return reply
  end
  local waited, had = leave(gate, owner), gate.holder == owner or gate.holder == other
  if had then
    kinds.mutex.drop(gate, gate.holder)
  end
  if (had or waited) and not gate.state and not flagged(c, 's') then
    passOn(gate, 'mutex')
    if not gate.state then
      publish(l.stem .. 'news', '0') -- A quorum's waiters are in no queue, and listen to the lock.
    end
  end
  return reply
end
