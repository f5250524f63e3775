-- Work that is to succeed once, under a mutex.
--
--   <stem>result  string: '<good until> <owner> <value>', for those who called before that time

-- recall is for an ask, whose text begins with how many ms its caller has waited. It returns
-- {'finished', ms for which the result is still good, value} if there is one for that caller.
local function recall(l, c)
  local ends, value = match(call('get', l.stem .. 'result') or '', '^(%d+) %S+ (.*)$')
  return ends and now() - match(c.text, '^%d+') < tonumber(ends) and {'finished', ends - now(), value}
end

-- finish releases a holder and leaves its result. text is '<keep ms> <good until> <successor> <value>',
-- with one of the two times zero. The lock is passed to nobody: all are woken, and find the result.
local function finish(l, c, held, drop)
  local keep, ends, successor, value = match(c.text, '^(%d+) (%d+) (%S*) (.*)$')
  local owner = c.owner
  c.text = successor
  look(l)
  if held(l, c) ~= 'mutex' then
    -- This may be a second copy, which must write something for WAIT to wait for.
    local stored = match(call('get', l.stem .. 'result') or '', '^%d+ (%S+) ') == owner
    return stored and call('pexpire', l.stem .. 'result', int(call('pttl', l.stem .. 'result') + 1)) or 0
  end
  drop(l, 'mutex', c.owner) -- This is the first write, which lets the next through on a full server.
  ends = math.max(tonumber(ends), keep ~= '0' and now() + keep or 0)
  -- A result outlasts its time by long enough for those who waited for it to ask. A period's
  -- stays for an hour more, for a waiter that is cut off meanwhile.
  local life = keep == '0' and math.max(ends - now(), 0) + 3600000 or math.max(ends - now(), LIVENESS)
  local result = int(ends) .. ' ' .. owner .. ' ' .. value
  local stored = pcall_('set', l.stem .. 'result', result, 'px', int(life))
  announce(l, 'mutex')
  return stored.err and error(stored) or 1
end

return recall, finish
