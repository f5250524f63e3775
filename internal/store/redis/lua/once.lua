-- Work that is to succeed once, under a mutex. Its callers judge what a run has left, each by its own period.
--
--   <stem>result   string: '<good until> <owner>,<called at>,<ended at> <value>', from the last run that succeeded
--   <stem>failure  the same with an error's text, from a later run that failed
--   <stem>large    '<length> <id>' of a result that is too long to be read into Lua, which takes 2 ms for a
--                  mebibyte. It only saves time: it may be missing or stale, and nothing is judged by it.
--   <stem>records  may have a field 'forgotten', which names a holder whose run is to leave nothing
local LARGE, HEAD = 65536, '^%d+ [^: ]*:%d%S* '

-- idOf returns the part of an owner that no other has, from an owner or from what its run has left.
local function idOf(text)
  return match(text, '^%d+ ([^:]*:%d+)') or match(text, '^[^:]*:%d+')
end

local function markLarge(l, result)
  pcall_('set', l.stem .. 'large', int(#result) .. ' ' .. idOf(result), 'px', int(math.max(call('pttl', l.stem .. 'result'), 1)))
end

-- runs returns the result and the failure, with '' for one that is not there. Without the flag h, it
-- gives a large result as a stub: '@<length> <id>'. The client then reads it by itself, or comes again with h.
local function runs(l, c)
  if call('exists', l.stem .. 'result', l.stem .. 'failure') == 0 then
    return '', ''
  end
  local function read(name)
    local run = call('get', l.stem .. name) or ''
    return find(run, HEAD) and run or ''
  end
  local mark = call('get', l.stem .. 'large')
  if mark and not flagged(c, 'h') then
    return '@' .. mark, read('failure')
  end
  local result = read('result')
  if #result > LARGE then
    markLarge(l, result) -- Not every client that stores a result marks it, and the mark can be evicted.
  end
  return result, read('failure')
end

-- named reports whether a call's text has '<id>;' for a run.
local function named(c, run)
  return run ~= '' and find(c.text, idOf(run) .. ';', 1, true) ~= nil
end

local once = {}

-- recall is for an ask, whose text names the runs that do not count for its callers. If there is
-- another, it returns {'finished', the time, result, failure}.
function once.recall(l, c)
  local result, failure = runs(l, c)
  if find(result, '^@') then
    look(l)
    -- A caller that has passed a large result, and is going to be refused, need not find out whether that is still the one.
    local waits = named(c, string.sub(result, 2)) and l.state and not holds(l, c.owner) and (failure == '' or named(c, failure))
    return not waits and {'finished', now(), result, failure} -- It may come again, so it keeps its place in the queue.
  elseif result ~= '' and not named(c, result) or failure ~= '' and not named(c, failure) then
    leave(l, c.owner)
    return {'finished', now(), result, failure}
  end
end

-- describe is for inspect. The result comes without its value unless number is 1.
function once.describe(l, c)
  local result, failure = runs(l, c)
  return c.number ~= '1' and match(result, HEAD) or result, failure
end

-- finish releases a holder and leaves its result, or with the flag d its failure. text is
-- '<keep ms> <good until> <called at> <successor> <value>', where the earlier of the first two
-- counts unless it is zero. The lock is passed to nobody: all are woken, and find what is left.
function once.finish(l, c, held, drop)
  local head, keep, ends, called, successor = match(c.text, '^((%d+) (%d+) (%d+) (%S*) )')
  local owner, value, key = c.owner, string.sub(c.text, #head + 1), l.stem .. (flagged(c, 'd') and 'failure' or 'result')
  c.text = successor
  look(l)
  if held(l, c) ~= 'mutex' then
    -- This may be a second copy, which must write something for WAIT to wait for.
    return idOf(call('get', key) or '') == idOf(owner) and call('pexpire', key, int(call('pttl', key) + 1)) or 0
  end
  drop(l, 'mutex', c.owner) -- This is the first write, which lets the next through on a full server.
  announce(l, 'mutex')
  if pcall_('hget', l.records, 'forgotten') == c.owner then
    call('hdel', l.records, 'forgotten')
    return 1
  end

  ends = tonumber(ends)
  if keep ~= '0' and (ends == 0 or now() + keep < ends) then
    ends = now() + keep
  end
  -- A run outlasts its time by long enough for those who waited for it to ask. A period's success
  -- stays for an hour more, for a waiter that is cut off meanwhile. And callers with a longer
  -- period than this one's are not to lose sight of the success that it replaces.
  local life = keep == '0' and math.max(ends - now(), 0) + 3600000 or math.max(ends - now(), LIVENESS)
  life = math.max(life, call('pttl', key))
  local run = int(ends) .. ' ' .. owner .. ',' .. called .. ',' .. int(now()) .. ' ' .. value
  call('set', key, run, 'px', int(life))
  if not flagged(c, 'd') then
    call('del', l.stem .. 'failure', l.stem .. 'large')
    if #run > LARGE then
      markLarge(l, run)
    end
  end
  return 1
end

-- forget removes the runs that text names, and those of the owner. If the owner still holds, its run will
-- leave nothing. It names them all, so that a late copy cannot remove what has come since.
-- It has the flag h. It replies {'forgot', 1 if the owner holds}, followed by the id of each run that it has removed.
function once.forget(l, c)
  local result, failure = runs(l, c)
  look(l)
  -- A second copy must write something for WAIT to wait for. The first of these lets that through on a full server.
  call('del', l.stem .. 'large')
  call('set', l.stem .. 'large', '', 'px', '1')
  call('del', l.stem .. 'large')

  local running = l.state == 'mutex' and l.holder == c.owner
  local reply = {'forgot', running and 1 or 0}
  local function remove(name, run)
    if named(c, run) or run ~= '' and idOf(run) == idOf(c.owner) then
      call('del', l.stem .. name)
      reply[#reply + 1] = idOf(run)
    end
  end
  remove('result', result)
  remove('failure', failure)
  if running then
    call('hset', l.records, 'forgotten', c.owner)
    call('pexpire', l.records, int(l.ttl + 1))
  end
  return reply
end

return once
