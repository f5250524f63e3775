-- The gate of a read-write lock is a mutex beside it, which upgradeable readers hold in turn. Two
-- upgrades would otherwise wait for each other's reads. A reader holds the gate under its own owner,
-- and for as long as it holds the read. One that is yet to get the read waits at the gate first, in
-- the gate's own queue, so that it holds up no plain reader.
--
-- This file returns a function that serves a call with the flag g or e, or a force, around its verb.
local gateKey = KEYS[2 * index] .. 'upgradeable'
local gate = {key = gateKey, stem = stem, flags = '', queue = stemOf(gateKey) .. 'queue', waiters = stemOf(gateKey) .. 'waiters'}
look(gate)

local function keepGate(owner, ms)
  kinds.mutex.take(gate, {owner = owner, count = '1'}, ms)
end

-- followRead gives the gate the name and the lease of a reader that has it, or finds it free.
local function followRead(l, owner, formerly)
  if holds(l, owner) ~= 'read' or gate.state and gate.holder ~= owner and gate.holder ~= formerly then
    return false
  elseif gate.state and gate.holder ~= owner then
    kinds.mutex.drop(gate, formerly)
  end
  local _, left = kinds.read.describe(l, owner)
  keepGate(owner, left + 1)
  return true
end

local function openGate(l)
  if gate.state then
    kinds.mutex.drop(gate, gate.holder)
  end
  advance(gate)
  if not gate.state and not flagged(l, 's') then
    publish(stem .. 'news', '0') -- A quorum's waiters are in no queue.
  end
end

local function acquireRead(l, c)
  look(l)
  local mayPass = holds(l, c.owner) or flagged(c, 'k') or gate.holder == c.owner
    or not gate.state and (flagged(c, 'c') or advance(gate, c.owner)) and not gate.state
  if not mayPass then
    leave(l, c.owner) -- It has lost the gate, and must not wait ahead of the one that has it now.
    local claim = {owner = c.owner, mode = 'mutex', lease = c.lease, detail = c.detail, flags = '', index = c.index}
    local joined = flagged(c, 'q') and join(gate, claim)
    return {'busy', gate.state and gate.ttl or 0, gate.holder or '', joined and 1 or 0, l.key, gate.unfinished and 1 or 0, ''}
  end
  leave(gate, c.owner)
  local reply = verb.acquire(l, c)
  if not followRead(l, c.owner) and flagged(c, 'q') and (not gate.state or gate.holder == c.owner) then
    keepGate(c.owner, LIVENESS) -- It keeps the gate as it keeps its place, by asking again.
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
  local owner, other = c.owner, c.text
  if name == 'acquire' then
    return (flagged(c, 'e') and acquireWrite or acquireRead)(l, c)
  end
  local wasReading = name == 'force' and gate.holder and pcall_('hexists', l.key, gate.holder) == 1
  local reply = verb[name](l, c)
  if name == 'force' then
    if wasReading and call('hexists', l.key, gate.holder) == 0 then
      openGate(l)
    end
  elseif name ~= 'release' then
    followRead(l, c.owner, c.owner == owner and other or owner)
  elseif gate.holder == owner or gate.holder == other or leave(gate, owner) and not gate.state then
    openGate(l)
  end
  return reply
end
